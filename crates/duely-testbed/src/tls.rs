use std::process::Command;

use crate::folder::Folder;

const NEW: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";

/// A server's `cert.pem` and `key.pem`, and the `ca.pem` that vouches for them. All are made with
/// `openssl`.
pub struct Certificates(Folder);

impl Certificates {
    /// From a private authority, for 127.0.0.1.
    pub fn make() -> Self {
        Self::make_for("IP:127.0.0.1")
    }

    /// From a private authority, for a name such as `DNS:localhost`.
    pub fn make_for(name: &str) -> Self {
        let files = Self(Folder::new());
        files.openssl(&format!("{NEW} -subj /CN=authority -out ca.pem -keyout ca.key"));
        files.openssl(&format!(
            "{NEW} -subj /CN=server -out cert.pem -keyout key.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName={name} -addext basicConstraints=CA:FALSE"
        ));
        files
    }

    /// A certificate that is its own `ca.pem`. `more` has further arguments of `openssl req`.
    pub fn self_signed(more: &str) -> Self {
        let files = Self(Folder::new());
        files.openssl(&format!("{NEW} -subj /CN=server -out cert.pem -keyout key.pem {more}"));
        files.openssl("x509 -in cert.pem -out ca.pem");
        files
    }

    /// Runs `openssl` among the files.
    pub fn openssl(&self, arguments: &str) {
        let mut openssl = Command::new("openssl");
        openssl.args(arguments.split_whitespace()).current_dir(self.0.path());
        let output = openssl.output().expect("openssl runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The path of one of the files.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }
}
