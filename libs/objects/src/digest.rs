//! Short names for content.

use sha2::{Digest, Sha256};

/// Ten hexadecimal digits, the same in every process and release.
pub fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().take(5).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn stored_names_keep_their_digest() {
        assert_eq!(super::short_digest("abc"), "ba7816bf8f");
    }
}
