//! Tells a credential by the name of its variable.

/// A name with one of these words holds a credential.
const WORDS: &[&str] =
    &["AUTH", "AUTHORIZATION", "COOKIE", "CREDENTIAL", "CREDENTIALS", "CREDS", "JWT", "SECRETS"];
/// So does one with a word that ends like this, such as `PGPASSWORD`.
const ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "TOKEN",
];
/// These words mean a credential only at the end of a longer name.
const LAST_WORDS: &[&str] = &["KEY", "KEYS", "PASS", "PAT", "PSW", "PW", "PWD", "WEBHOOK"];
/// A key after one of these is a credential wherever it stands.
const SECRET_KEYS: &[&str] =
    &["ACCESS", "API", "DEPLOY", "ENCRYPTION", "PRIVATE", "SIGNING", "SSH"];
/// A key after one of these is not.
const PLAIN_KEYS: &[&str] =
    &["CACHE", "FOREIGN", "GPG", "PARTITION", "PRIMARY", "PROJECT", "PUB", "PUBLIC", "SORT"];
/// A name that ends with one of these says something about a credential, and is not one.
const ATTRIBUTES: &[&str] = &[
    "BACKEND",
    "CMD",
    "COMMAND",
    "COUNT",
    "DIR",
    "DISABLED",
    "DOMAIN",
    "ENABLED",
    "ENDPOINT",
    "EXPIRATION",
    "EXPIRY",
    "FILE",
    "FORMAT",
    "HELPER",
    "HOST",
    "LEN",
    "LENGTH",
    "LIMIT",
    "METHOD",
    "MODE",
    "NAME",
    "PATH",
    "PORT",
    "PROVIDER",
    "SIZE",
    "SOCK",
    "SOCKET",
    "TIMEOUT",
    "TTL",
    "TYPE",
    "URI",
    "URL",
    "USER",
    "USERNAME",
];
const SWITCHES: &[&str] = &["", "0", "1", "false", "no", "none", "off", "on", "true", "yes"];

/// Whether all of `value` is a credential, going by `name`.
pub fn is_credential(name: &[u8], value: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_uppercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphabetic()).collect();
    let words: Vec<&str> = words.into_iter().filter(|word| !word.is_empty()).collect();
    // Cargo describes the package to its tests in these, and git's hold the names of settings.
    let is_metadata = ["CARGO_FEATURE_", "CARGO_BIN_EXE_", "CARGO_PKG_", "GIT_CONFIG_KEY_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let is_switch = SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch.as_bytes()));
    !is_metadata && !is_switch && has_credential_word(&words) && !is_existing_path(value)
}

fn has_credential_word(words: &[&str]) -> bool {
    let is_strong =
        |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|end| word.ends_with(end));
    let is_secret_key = |pair: &[&str]| SECRET_KEYS.contains(&pair[0]) && pair[1] == "KEY";
    match words {
        [.., "WEBHOOK", "URL"] => true,
        [.., last] if ATTRIBUTES.contains(last) => false,
        _ if words.iter().any(is_strong) || words.windows(2).any(is_secret_key) => true,
        [.., before, "KEY" | "KEYS"] if PLAIN_KEYS.contains(before) => false,
        [.., _, last] => LAST_WORDS.contains(last),
        _ => false,
    }
}

/// Such a variable says where the credential is, as `GOOGLE_APPLICATION_CREDENTIALS` does.
fn is_existing_path(value: &[u8]) -> bool {
    use std::os::unix::ffi::OsStrExt;
    value.contains(&b'/') && std::path::Path::new(std::ffi::OsStr::from_bytes(value)).exists()
}
