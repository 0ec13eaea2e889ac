//! The values that were masked, which the supervisor watches for in all that it stores.

use std::sync::atomic::{AtomicBool, Ordering};

use backspool_trace_format::ImageId;
use backspool_trace_format::file::Exposure;
use memchr::memmem::Finder;

/// A shorter value, or a plain word such as `postgres`, turns up by chance.
fn is_recognisable(value: &[u8]) -> bool {
    value.len() >= 16 || (value.len() >= 8 && !value.iter().all(u8::is_ascii_lowercase))
}

struct Secret {
    variable: Vec<u8>,
    value: Finder<'static>,
    is_exposed: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Secrets(Vec<Secret>);

impl Secrets {
    pub fn add(&mut self, variable: &[u8], value: &[u8]) {
        if is_recognisable(value) && self.0.iter().all(|secret| secret.value.needle() != value) {
            let (variable, value) = (variable.to_vec(), Finder::new(value).into_owned());
            self.0.push(Secret { variable, value, is_exposed: AtomicBool::new(false) });
        }
    }

    /// Where each of the values is in `bytes`.
    pub fn occurrences(&self, bytes: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.0.iter().flat_map(move |Secret { value, .. }| {
            value.find_iter(bytes).map(|start| start..start + value.needle().len())
        })
    }

    /// The values among `bytes` that have not been seen before.
    pub fn newly_exposed(
        &self,
        bytes: &[u8],
        image: Option<ImageId>,
    ) -> impl Iterator<Item = Exposure> {
        let exposed = self.0.iter().filter(move |secret| {
            !secret.is_exposed.load(Ordering::Relaxed)
                && secret.value.find(bytes).is_some()
                && !secret.is_exposed.swap(true, Ordering::Relaxed)
        });
        exposed.map(move |secret| Exposure { variable: secret.variable.clone(), image })
    }
}
