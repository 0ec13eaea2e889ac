//! Functions of the system that motions keep an eye on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Timeline;
use crate::symbols::lock;
use crate::target::Address;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Hook {
    /// The loader calls this empty function before and after it changes the list of libraries.
    Loader,
    /// Control leaves calls by these without returning from them.
    Unwinder,
}

impl Hook {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Loader => &["_dl_debug_state"],
            Self::Unwinder => &[
                "_Unwind_RaiseException",
                "_Unwind_Resume",
                "_Unwind_Resume_or_Rethrow",
                "_Unwind_ForcedUnwind",
                "longjmp",
                "_longjmp",
                "siglongjmp",
                "__longjmp_chk",
                "setcontext",
            ],
        }
    }
}

/// Looking a name up reads a whole symbol table, and every step needs these. The loader keeps a
/// module for the whole session, so its address names it.
#[derive(Default)]
pub(super) struct Hooks(Mutex<HashMap<(usize, Hook), Vec<Address>>>);

impl Timeline {
    /// The entries of a hook's functions in the present modules.
    pub(super) fn hook(&self, hook: Hook) -> Vec<Address> {
        let (mut known, mut entries) = (lock(&self.hooks.0), Vec::new());
        for (loaded, module) in self.modules.available() {
            entries.extend_from_slice(
                known.entry((Arc::as_ptr(loaded).addr(), hook)).or_insert_with(|| {
                    let symbols = hook.names().iter().filter_map(|name| module.symbol_named(name));
                    symbols.map(|symbol| loaded.address(symbol.address)).collect()
                }),
            );
        }
        entries
    }
}
