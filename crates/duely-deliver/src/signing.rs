//! The three ways of signing a request, and the hash that names things.

use crate::error::{Error, Result};
use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use std::time::{Duration, SystemTime};

/// The time since 1970 on this host, which is what a receiver compares with its own.
pub(crate) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The `webhook-signature` of Standard Webhooks, with one signature for each word of `secrets`.
pub(crate) fn webhook(secrets: &str, id: &str, seconds: u64, body: &[u8]) -> Result<String> {
    let sign = |secret: &str| {
        let key = secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('=');
        let key = BASE64_NOPAD.decode(key.as_bytes()).ok().filter(|key| !key.is_empty());
        let key = key.ok_or_else(|| {
            Error::new(
                "a webhook's `secret` is `whsec_` and then base64; make one with \
                 `echo whsec_$(openssl rand -base64 32)`",
            )
        })?;
        Ok(format!("v1,{}", hmac(&key, &[format!("{id}.{seconds}.").as_bytes(), body])))
    };
    Ok(secrets.split_whitespace().map(sign).collect::<Result<Vec<_>>>()?.join(" "))
}

pub(crate) fn dingtalk(secret: &str, millis: u128) -> String {
    hmac(secret.as_bytes(), &[format!("{millis}\n{secret}").as_bytes()])
}

/// What DingTalk signs, Feishu takes as the key.
pub(crate) fn feishu(secret: &str, seconds: u64) -> String {
    hmac(format!("{seconds}\n{secret}").as_bytes(), &[])
}

fn hmac(key: &[u8], message: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in message {
        mac.update(part);
    }
    BASE64.encode(&mac.finalize().into_bytes())
}

/// 32 hex digits that stand for a list of texts, and give none of them away.
pub(crate) fn fingerprint(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hash = Sha256::new();
    for text in texts {
        hash.update((text.as_ref().len() as u64).to_be_bytes());
        hash.update(text.as_ref());
    }
    HEXLOWER.encode(&hash.finalize()[..16])
}

#[cfg(test)]
mod tests {
    #[test]
    fn signatures_match_the_test_vectors() {
        let secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
        let id = "msg_p5jXN8AQM9LWM0D4loKWxJek";
        assert_eq!(
            super::webhook(secret, id, 1_614_265_330, br#"{"test": 2432232314}"#).unwrap(),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
        assert_eq!(
            super::dingtalk("SECtest-secret", 1_700_000_000_000),
            "LC7hxZ4wslL+P7j7gu1hoQ+wzByekL+yWgiUMekZs0g="
        );
        assert_eq!(
            super::dingtalk("SECtest-secret", 1_700_000_000_003),
            "0yNC/nF8hlQ078ra3PyOVMPMp5h9UDrcs9ArTHmO0rk="
        );
        assert_eq!(
            super::feishu("test-secret", 1_700_000_000),
            "mbm4Y4oluIPQ00qlBIhX8vAZ0EKv3nw0LuTb91jPL84="
        );
    }
}
