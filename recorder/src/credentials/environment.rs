//! The command's environment, with placeholders for credentials.

use std::ffi::{CString, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use super::shapes::Shapes;
use super::{PLACEHOLDER, Secrets, names};

#[derive(Default)]
pub(crate) struct Environment {
    /// What the command gets, in the order that this process got it.
    pub entries: Vec<CString>,
    pub masked: Vec<Vec<u8>>,
    /// The variables that would have been masked, but for `--pass-env`.
    pub passed: Vec<Vec<u8>>,
    pub secrets: Secrets,
}

fn split(entry: &CString) -> (&[u8], &[u8]) {
    let mut parts = entry.to_bytes().splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

impl Environment {
    pub fn mask(entries: Vec<CString>, pass: &[OsString]) -> Self {
        let is_passed = |name: &[u8]| pass.iter().any(|it| it == "*" || it.as_bytes() == name);
        let shapes = Shapes::for_variables();
        let mut environment = Self::default();
        let mut hidden = Vec::new();
        for (name, value) in entries.iter().map(split) {
            let ranges = credentials_in(name, value, &shapes);
            for range in ranges.iter().filter(|_| !is_passed(name)) {
                environment.secrets.add(name, &value[range.clone()]);
            }
            hidden.push(ranges);
        }
        for (entry, mut ranges) in entries.into_iter().zip(hidden) {
            let (name, value) = split(&entry);
            // A credential may have been copied into a variable with a harmless name. In a path
            // it is more likely a project's name that was taken for one.
            if !value.starts_with(b"/") {
                ranges.extend(environment.secrets.occurrences(value));
            }
            if ranges.is_empty() {
                environment.entries.push(entry);
            } else if is_passed(name) {
                environment.passed.push(name.to_vec());
                environment.entries.push(entry);
            } else {
                environment.masked.push(name.to_vec());
                environment
                    .entries
                    .extend(CString::new([name, b"=", &hide(value, ranges)].concat()));
            }
        }
        environment
    }

    /// What to tell the user.
    pub fn notice(&self) -> Option<String> {
        let names = String::from_utf8_lossy(&self.masked.join(&b", "[..])).into_owned();
        (!self.masked.is_empty())
            .then(|| format!("masked {names}; --pass-env NAME lets a variable through"))
    }
}

fn credentials_in(name: &[u8], value: &[u8], shapes: &Shapes) -> Vec<Range<usize>> {
    // A recorder further out has been here.
    if value == PLACEHOLDER.as_bytes() {
        Vec::new()
    } else if names::is_credential(name, value) {
        std::iter::once(0..value.len()).collect()
    } else {
        shapes.find(value).map(|found| found.range).collect()
    }
}

pub(super) fn hide(value: &[u8], mut ranges: Vec<Range<usize>>) -> Vec<u8> {
    ranges.sort_by_key(|range| range.start);
    let (mut result, mut done) = (Vec::new(), 0);
    for range in ranges {
        if range.start >= done {
            result.extend([&value[done..range.start], PLACEHOLDER.as_bytes()].concat());
        }
        done = done.max(range.end);
    }
    result.extend(&value[done..]);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made up, and put together here so that no scanner takes this file for a leak.
    fn token(prefix: &str) -> String {
        format!("{prefix}{}", "a1B2c3D4e5F6".repeat(3))
    }

    fn masked(entries: &[&str], pass: &[&str]) -> Vec<String> {
        let entries = entries.iter().map(|entry| CString::new(*entry).unwrap()).collect();
        let pass: Vec<OsString> = pass.iter().map(OsString::from).collect();
        let entries = Environment::mask(entries, &pass).entries;
        entries.iter().map(|entry| entry.to_str().unwrap().replace(PLACEHOLDER, "*")).collect()
    }

    #[test]
    fn names_give_credentials_away() {
        let names = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD db_password \
            MYSQL_PWD STRIPE_KEY npm_config__authToken SECRET_KEY_BASE DOCKER_AUTH_CONFIG DB_PASS \
            CI_JOB_JWT_V2 SLACK_WEBHOOK_URL CARGO_REGISTRIES_MINE_TOKEN API_KEY_2 myApiKey";
        for name in names.split_whitespace() {
            assert_eq!(masked(&[&format!("{name}=1234")], &[]), [format!("{name}=*")]);
        }
    }

    #[test]
    fn ordinary_variables_are_left_alone() {
        let entries = [
            "PWD=/nowhere",
            "OLDPWD=/nowhere",
            "SSH_AUTH_SOCK=/nowhere/agent.1",
            "GIT_AUTHOR_NAME=Someone",
            "TOKENIZERS_PARALLELISM=4",
            "MAX_TOKENS=100",
            "PASSWORD_FILE=/nowhere",
            "GOOGLE_APPLICATION_CREDENTIALS=/dev/null",
            "USE_AUTH=false",
            "EMPTY_TOKEN=",
            "CACHE_KEY=linux-1",
            "KEYBOARD=us",
            "GITHUB_SHA=0123456789abcdef0123456789abcdef01234567",
            "REMOTE=ssh://git@localhost:22/repository",
            "INDEX=https://localhost:8080/a@b",
            "BRANCH=task-sk-rework-the-scheduler-for-many-cores-again",
            "no equals sign",
        ];
        assert_eq!(masked(&entries, &[]), entries);
    }

    #[test]
    fn values_give_credentials_away_and_only_those_are_hidden() {
        let key =
            format!("K=-----BEGIN {0}-----\n{1}\n-----END {0}-----", "PRIVATE KEY", token("MIIE"));
        for (entry, expected) in [
            ("DB=postgres://me:p@ss@localhost/db".to_owned(), "DB=postgres://me:*@localhost/db"),
            ("CACHE=redis://:x@localhost".to_owned(), "CACHE=redis://:*@localhost"),
            ("DSN=host=a password=b user=c".to_owned(), "DSN=host=a password=* user=c"),
            (format!("A={}", token("ghp_")), "A=*"),
            (format!("A=https://{}@localhost/", token("glpat-")), "A=https://*@localhost/"),
            (
                format!("A=-H 'Authorization: Bearer {}'", token("")),
                "A=-H 'Authorization: Bearer *'",
            ),
            (format!("A={}.{}.{}", token("eyJ"), token("eyJ"), token("")), "A=*"),
            (key, "K=-----BEGIN PRIVATE KEY-----*-----END PRIVATE KEY-----"),
        ] {
            assert_eq!(masked(&[&entry], &[]), [expected]);
        }
    }

    #[test]
    fn a_copy_under_another_name_is_hidden_too() {
        let entries = ["FLAGS=--login correct-horse-9", "MY_TOKEN=correct-horse-9"];
        assert_eq!(masked(&entries, &[]), ["FLAGS=--login *", "MY_TOKEN=*"]);
    }

    #[test]
    fn passed_variables_go_through() {
        let entries = ["A_TOKEN=one", "B_TOKEN=two"];
        assert_eq!(masked(&entries, &["A_TOKEN"]), ["A_TOKEN=one", "B_TOKEN=*"]);
        assert_eq!(masked(&entries, &["*"]), entries);
    }
}
