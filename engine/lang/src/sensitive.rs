//! Guesses from a name that its value is a password, a token or a private key.

/// A name is sensitive if it ends in one of these words, or pairs of words.
const SENSITIVE_ENDINGS: [&str; 28] = [
    "password",
    "passwords",
    "passwd",
    "pwd",
    "pass",
    "passphrase",
    "secret",
    "secrets",
    "token",
    "tokens",
    "credential",
    "credentials",
    "apikey",
    "api_key",
    "private_key",
    "secret_key",
    "access_key",
    "signing_key",
    "shared_key",
    "auth_key",
    "license_key",
    "secret_string",
    "secret_binary",
    "connection_string",
    "key_material",
    "key_base",
    "authorization",
    "privatekey",
];
/// Endings that leave the meaning to the words before them: `private_key_pem`, `password_2`.
const NEUTRAL_ENDINGS: [&str; 7] = ["value", "pem", "base64", "b64", "hash", "plaintext", "data"];
/// Named like secrets, and no secrets.
const HARMLESS: [&str; 4] = ["generate_secret_string", "http_tokens", "creation_token", "client_token"];

pub fn is_sensitive(name: &str) -> bool {
    let name = carina_schema::snake(name);
    let mut stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    while let Some((rest, _)) =
        stem.rsplit_once('_').filter(|(_, last)| NEUTRAL_ENDINGS.contains(last) || *last == "base")
    {
        if ends_sensitively(stem) {
            break;
        }
        stem = rest;
    }
    !HARMLESS.contains(&stem) && ends_sensitively(stem)
}

fn ends_sensitively(stem: &str) -> bool {
    let ends_in = |ending: &&str| stem.strip_suffix(*ending).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'));
    // `PGPASSWORD` has no word boundary.
    SENSITIVE_ENDINGS.iter().any(ends_in) || stem.ends_with("password")
}
