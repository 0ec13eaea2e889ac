//! A debuginfod client. It is silent unless the user has named a server.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use super::{BuildId, lock};
use crate::target::Bytes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A server may have to unpack a package before it answers.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(90);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const SIZE_LIMIT: u64 = 16 << 30;

/// Servers that could not be reached, and addresses that had nothing. Each costs one wait at most.
static FAILED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);

pub(super) struct Debuginfod<'locator> {
    pub urls: &'locator [String],
    pub cache_directory: Option<&'locator Path>,
}

impl Debuginfod<'_> {
    /// The `executable`, `debuginfo` or `source/…` of a build, and where it is cached.
    /// What `accepts` turns down is neither returned nor kept.
    pub fn fetch(
        &self,
        id: &BuildId,
        kind: &str,
        accepts: &dyn Fn(&Bytes) -> bool,
    ) -> Option<(PathBuf, Bytes)> {
        self.urls.first()?;
        let cache = self.cache_directory.map(|cache| cache.join(format!("debuginfod/{id}")));
        let cached = cache.map(|folder| super::locator::under(&folder, kind.as_ref()));
        if let Some(path) = &cached
            && let Ok(bytes) = Bytes::open(path)
            && accepts(&bytes)
        {
            return Some((path.clone(), bytes));
        }
        let folder = cached
            .as_deref()
            .and_then(Path::parent)
            .filter(|folder| fs::create_dir_all(folder).is_ok());
        let folder = folder.map_or_else(std::env::temp_dir, Path::to_owned);
        self.urls.iter().find_map(|server| {
            let url = format!("{}/buildid/{id}/{}", server.trim_end_matches('/'), escape(kind));
            if [server, &url].iter().any(|name| lock(&FAILED).contains(*name)) {
                return None;
            }
            match download(&url, &folder) {
                Ok((file, bytes)) if accepts(&bytes) => {
                    // Without a cache the file is unlinked, and its map lives on.
                    let kept = cached.clone().filter(|path| file.persist(path).is_ok());
                    return Some((kept.unwrap_or_else(|| url.into()), bytes));
                }
                Ok(_) | Err(ureq::Error::StatusCode(_)) => lock(&FAILED).insert(url),
                Err(_) => lock(&FAILED).insert(server.clone()),
            };
            None
        })
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
fn download(url: &str, folder: &Path) -> Result<(tempfile::NamedTempFile, Bytes), ureq::Error> {
    let tls = ureq::tls::TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .root_certs(ureq::tls::RootCerts::PlatformVerifier);
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(RESPONSE_TIMEOUT))
        .timeout_recv_body(Some(DOWNLOAD_TIMEOUT))
        .user_agent(concat!("backspool/", env!("CARGO_PKG_VERSION")));
    let response = agent.build().new_agent().get(url).call()?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    let size = io::copy(&mut response.into_body().into_reader().take(SIZE_LIMIT), &mut file)?;
    if size == SIZE_LIMIT {
        return Err(ureq::Error::BodyExceedsLimit(SIZE_LIMIT));
    }
    let bytes = Bytes::map(file.as_file())?;
    Ok((file, bytes))
}

fn escape(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_')
        .remove(b'~');
    percent_encoding::utf8_percent_encode(path, RESERVED).to_string()
}
