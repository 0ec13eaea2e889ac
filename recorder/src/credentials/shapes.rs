//! Tells a credential by how it looks.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::PLACEHOLDER;

#[derive(Clone, Copy)]
enum Form {
    /// The prefix, then at least so many letters, digits, `-` and `_`.
    Token(usize),
    /// The prefix, then exactly 16 capitals and digits.
    AwsKeyId,
    /// Three parts with dots between, of which the first two are JSON in base64.
    WebToken,
    /// The end of a PEM header, then base64.
    PrivateKey,
    /// `://user:password@`.
    UrlPassword,
    /// The prefix is kept, and the word after it is the credential if it is at least this long.
    Field(usize),
}

const SHAPES: &[(&str, &[&str], Form)] = &[
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], Form::Token(30)),
    ("a GitLab token", &["glpat-", "glcbt-", "gldt-", "glrt-"], Form::Token(20)),
    ("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"], Form::Token(20)),
    ("an API key", &["sk-", "AIza"], Form::Token(32)),
    ("an API key", &["sk_live_", "rk_live_", "sk_test_"], Form::Token(20)),
    ("a registry token", &["npm_", "pypi-AgE", "hf_", "dckr_pat_"], Form::Token(27)),
    ("an AWS access key", &["AKIA", "ASIA"], Form::AwsKeyId),
    ("a JSON web token", &["eyJ"], Form::WebToken),
    ("a private key", &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"], Form::PrivateKey),
    ("a password in a URL", &["://"], Form::UrlPassword),
    ("an authorization header", &["Bearer ", "bearer ", "Basic ", "basic "], Form::Field(20)),
    (
        "a password",
        &["password=", "Password=", "PASSWORD=", "Pwd=", "token=", "secret=", "AccountKey="],
        Form::Field(1),
    ),
];

/// Something that looks like a credential.
pub struct Found {
    /// What it looks like, such as "a GitHub token".
    pub kind: &'static str,
    /// The bytes to hide.
    pub range: Range<usize>,
    /// Whether code, documentation and examples seldom look the same.
    pub is_distinctive: bool,
}

pub struct Shapes {
    searcher: AhoCorasick,
    forms: Vec<(&'static str, Form)>,
}

impl Shapes {
    /// For a few bytes. It is quick to make.
    pub fn for_variables() -> Self {
        Self::new(false)
    }

    /// For many bytes. It is quick to search.
    pub fn for_traces() -> Self {
        Self::new(true)
    }

    fn new(is_for_bulk: bool) -> Self {
        let each = SHAPES.iter().flat_map(|&(kind, prefixes, form)| {
            prefixes.iter().map(move |prefix| (*prefix, (kind, form)))
        });
        let (prefixes, forms): (Vec<_>, _) = each.unzip();
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind((!is_for_bulk).then_some(AhoCorasickKind::NoncontiguousNFA))
            .prefilter(is_for_bulk)
            .build(prefixes);
        Self { searcher: searcher.expect("a few short patterns are within its limits"), forms }
    }

    /// What is found, in order and without overlap.
    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Found> {
        let mut done = 0;
        self.searcher.find_iter(bytes).filter_map(move |prefix| {
            let (kind, form) = self.forms[prefix.pattern()];
            let (range, is_distinctive) =
                (prefix.start() >= done).then(|| form.complete(bytes, prefix.range()))??;
            done = range.end;
            let found = Found { kind, range, is_distinctive };
            (!bytes[found.range.clone()].starts_with(PLACEHOLDER.as_bytes())).then_some(found)
        })
    }
}

/// No credential is longer.
const MAX_LENGTH: usize = 8192;

fn run_of(bytes: &[u8], accept: impl Fn(u8) -> bool) -> &[u8] {
    &bytes[..bytes.iter().take(MAX_LENGTH).take_while(|&&byte| accept(byte)).count()]
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

/// Whether it has a long stretch that is no word, as generated keys do and identifiers do not.
fn looks_random(bytes: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes =
        |part: &[u8]| part.windows(2).filter(|two| class(&two[0]) != class(&two[1])).count();
    let mut parts = bytes.split(|byte| !byte.is_ascii_alphanumeric());
    parts.any(|part| part.len() >= 12 && changes(part) * 3 >= part.len())
}

impl Form {
    /// The credential that begins with this prefix, and whether it is distinctive.
    fn complete(self, bytes: &[u8], prefix: Range<usize>) -> Option<(Range<usize>, bool)> {
        let rest = &bytes[prefix.end..];
        let starts_word =
            bytes[..prefix.start].last().is_none_or(|&byte| !is_token(byte) && byte != b'.');
        let with_prefix = |body: &[u8]| prefix.start..prefix.end + body.len();
        let after_prefix = |body: &[u8]| prefix.end..prefix.end + body.len();
        match self {
            Self::Token(_) | Self::AwsKeyId | Self::WebToken if !starts_word => None,
            Self::Token(length) => {
                let body = run_of(rest, is_token);
                // Short prefixes also begin the names of packages and functions.
                let is_name = matches!(&bytes[prefix.clone()], b"sk-" | b"hf_" | b"npm_")
                    && !body.split(|byte| b"-_".contains(byte)).any(|part| part.len() >= 20);
                let is_varied = body.iter().any(|byte| *byte != body[0]);
                let is_distinctive = if prefix.len() > 3 { is_varied } else { looks_random(body) };
                (body.len() >= length && !is_name).then(|| (with_prefix(body), is_distinctive))
            }
            Self::AwsKeyId => {
                let body = run_of(rest, |byte| byte.is_ascii_alphanumeric());
                let fits = body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase);
                fits.then(|| (with_prefix(body), !body.ends_with(b"EXAMPLE")))
            }
            Self::WebToken => {
                let body = run_of(rest, |byte| is_token(byte) || byte == b'.');
                let mut parts = body.split(|&byte| byte == b'.').skip(1);
                let fits = parts.next()?.starts_with(b"eyJ") && parts.next()?.len() >= 16;
                fits.then(|| (with_prefix(body), true))
            }
            Self::PrivateKey => {
                // Inside JSON, a line ends with a backslash and an `n`.
                let body = run_of(rest, |byte| is_base64(byte) || b"\r\n \\".contains(&byte));
                let has_data = body.split(|&byte| !is_base64(byte)).any(|line| line.len() >= 40);
                has_data.then(|| (after_prefix(body), true))
            }
            Self::UrlPassword => {
                let authority = run_of(rest, |byte| byte > b' ' && !b"/?#\"'".contains(&byte));
                let at = authority.iter().rposition(|&byte| byte == b'@')?;
                let start = authority[..at].iter().position(|&byte| byte == b':')? + 1;
                let is_real = !is_example(&authority[start..at], &authority[at + 1..]);
                (start < at).then_some((prefix.end + start..prefix.end + at, is_real))
            }
            Self::Field(length) => {
                let body = run_of(rest, |byte| byte > b' ' && !b"&;,\"'".contains(&byte));
                let is_distinctive = body.len() >= 16 && body.is_ascii() && looks_random(body);
                (body.len() >= length).then(|| (after_prefix(body), is_distinctive))
            }
        }
    }
}

/// Whether a URL is one from documentation, or a template for one.
fn is_example(password: &[u8], host: &[u8]) -> bool {
    const STAND_INS: [&str; 8] =
        ["bar", "pass", "passwd", "password", "pw", "pwd", "secret", "token"];
    STAND_INS.iter().any(|word| password.eq_ignore_ascii_case(word.as_bytes()))
        || password.len() < 3
        || !password.is_ascii()
        || password.iter().any(|byte| b"{}<>[]()$*\\".contains(byte))
        || !host.first().is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'[')
}
