//! Where clients connect, and who may.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};

/// A connection of either kind.
pub trait Stream: AsyncRead + AsyncWrite + AsFd + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + AsFd + Send + Unpin> Stream for T {}

/// A place where the daemon listens.
pub struct Listener(Kind);

enum Kind {
    Socket(UnixListener, PathBuf),
    Port(TcpListener, String),
}

/// Fails unless this user is at the other end.
pub fn check_peer(stream: &UnixStream) -> io::Result<()> {
    let is_own = stream.peer_cred()?.uid() == geteuid().as_raw();
    is_own.ok_or(io::Error::other("another user is at the other end"))
}

impl Listener {
    /// A Unix socket for this user alone. It replaces one that a dead daemon left, and nothing else.
    pub async fn on_socket(path: &Path) -> io::Result<Self> {
        if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket()) {
            match UnixStream::connect(path).await {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    fs::remove_file(path)?
                }
                _ => return Err(io::Error::other("something is listening there already")),
            }
        }
        let listener = Self(Kind::Socket(UnixListener::bind(path)?, path.to_owned()));
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    /// A port of 127.0.0.1, whose clients must show `token`, or else a new random one.
    pub async fn on_port(port: u16, token: Option<String>) -> io::Result<(Self, SocketAddr)> {
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let token = token.unwrap_or_else(|| format!("{:032x}", u128::from_le_bytes(random)));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let address = listener.local_addr()?;
        Ok((Self(Kind::Port(listener, token)), address))
    }

    /// What its clients must give as `token`.
    pub fn token(&self) -> Option<&str> {
        match &self.0 {
            Kind::Socket(..) => None,
            Kind::Port(_, token) => Some(token),
        }
    }

    pub(super) async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        match &self.0 {
            Kind::Socket(listener, _) => {
                let (stream, _) = listener.accept().await?;
                check_peer(&stream)?;
                Ok(Box::new(stream))
            }
            Kind::Port(listener, _) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Kind::Socket(_, path) = &self.0 {
            // The next daemon replaces one that is left.
            let _ = fs::remove_file(path);
        }
    }
}
