use std::process::Command;

use crate::folder::Folder;

/// A private authority, `ca.pem`, and from it `cert.pem` and `key.pem` for 127.0.0.1.
pub struct Certificates(Folder);

impl Certificates {
    /// Makes them with `openssl`.
    pub fn make() -> Self {
        let folder = Folder::new();
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for rest in [
            "-subj /CN=authority -out ca.pem -keyout ca.key",
            "-subj /CN=server -out cert.pem -keyout key.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            let mut openssl = Command::new("openssl");
            openssl.args(common.split(' ')).args(rest.split(' ')).current_dir(folder.path());
            let output = openssl.output().expect("openssl runs");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Self(folder)
    }

    /// The path of one of the files.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }
}
