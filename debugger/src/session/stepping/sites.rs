//! The places at which a step may end, as breakpoints that hit in one call alone.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use backspool_replayer::{Breakpoint, Condition, Operation, Operator, ProbeId};
use backspool_trace_format::Gpr;

use crate::session::{Focus, View};
use crate::stack::Frame;
use crate::symbols::{FunctionInstance, LoadedModule, SourceFile, SourcePlace, SymbolKind};
use crate::target::Architecture::X86_64;
use crate::target::{Address, ThreadId};

/// The functions by which control leaves calls without returning from them.
const UNWINDERS: [&str; 9] = [
    "_Unwind_RaiseException",
    "_Unwind_Resume",
    "_Unwind_Resume_or_Rethrow",
    "_Unwind_ForcedUnwind",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "setcontext",
];

/// One call of one function, compiled or inlined. No two live calls share a function and a CFA.
#[derive(Clone)]
pub(super) struct Call {
    pub frame: Arc<Frame>,
    pub function: FunctionInstance,
    pub module: Arc<LoadedModule>,
    pub cfa: Address,
}

impl Call {
    pub fn of(frame: &Arc<Frame>) -> Option<Self> {
        Some(Self {
            frame: frame.clone(),
            function: frame.function.clone()?,
            module: frame.module()?.clone(),
            cfa: frame.cfa()?,
        })
    }

    pub fn thread(&self) -> ThreadId {
        self.frame.physical.thread
    }

    pub fn entry(&self) -> Address {
        self.module.address(self.function.entry())
    }

    /// The call that this one was inlined into.
    pub fn parent(&self) -> Option<Self> {
        Some(Self { function: self.function.parent()?, ..self.clone() })
    }
}

/// A line of source.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Line(Arc<SourceFile>, u32);

impl From<&SourcePlace> for Line {
    fn from(place: &SourcePlace) -> Self {
        Self(place.file.clone(), place.line)
    }
}

/// The start of a statement.
#[derive(Clone)]
pub(super) struct Statement {
    pub address: Address,
    pub function: FunctionInstance,
    pub place: SourcePlace,
}

impl Statement {
    pub fn line(&self) -> Line {
        (&self.place).into()
    }

    pub fn focus(&self) -> Focus {
        Focus { function: self.function.clone(), place: Some(self.place.clone()) }
    }
}

/// What it means when a site hits. Of several at one address, the first in this order counts.
#[derive(Clone)]
pub(super) enum Meaning {
    /// A statement of the call that is being stepped.
    Own(Statement),
    /// The caller's goal, whatever that is.
    Goal,
    /// The call returns or, going back, begins.
    Boundary,
    /// A statement of another call.
    Other(Statement),
    /// A function of the user's begins.
    Callee,
    /// Unwinding begins.
    Unwinding,
}

impl Meaning {
    pub fn rank(&self) -> u8 {
        match self {
            Self::Own(_) => 0,
            Self::Goal => 1,
            Self::Boundary => 2,
            Self::Other(_) => 3,
            Self::Callee => 4,
            Self::Unwinding => 5,
        }
    }
}

/// What has been worked out for earlier steps.
#[derive(Default)]
pub(in crate::session) struct Plans {
    statements: HashMap<(u64, FunctionInstance), Arc<[Statement]>>,
    entries: HashMap<usize, Arc<[Address]>>,
}

/// The loader keeps a module for the whole session, so its address names it.
fn key(module: &Arc<LoadedModule>) -> usize {
    Arc::as_ptr(module).addr()
}

impl Plans {
    /// The statements of a function after its prologue, one to an address.
    pub(super) fn statements(&mut self, call: &Call) -> Arc<[Statement]> {
        let Call { function, module, .. } = call;
        let list = || {
            let body = function.after_prologue();
            let mut places = BTreeMap::new();
            // An inlined call wins over the statements that were emptied in front of it.
            let (calls, own): (Vec<_>, Vec<_>) =
                function.statements().into_iter().partition(|it| it.inlined_call.is_some());
            places.extend(own.into_iter().chain(calls).map(|it| (it.address, it.place)));
            places.retain(|address, _| !(function.entry()..body).contains(address));
            if let Some(place) = module.module().and_then(|module| module.place_at(body)) {
                places.entry(body).or_insert(place);
            }
            // A macro of the standard library leaves its lines in the user's function.
            let is_users = function.declaration().is_none_or(|place| !place.file.is_toolchain());
            places.retain(|_, place| !(is_users && place.file.is_toolchain()));
            let statement = |(address, place)| Statement {
                address: module.address(address),
                function: function.clone(),
                place,
            };
            places.into_iter().map(statement).collect()
        };
        self.statements.entry((module.bias, function.clone())).or_insert_with(list).clone()
    }

    /// The entries of the functions whose source is not the toolchain's.
    fn entries(&mut self, loaded: &Arc<LoadedModule>) -> Arc<[Address]> {
        let list = || {
            let module =
                loaded.module().filter(|it| !loaded.is_runtime() && it.debug_info_path().is_some());
            let Some(module) = module else { return Arc::default() };
            let functions = module
                .symbols()
                .filter(|it| it.kind == SymbolKind::Code && !it.name.contains(".cold"));
            let users = functions.filter(|symbol| {
                module.line_at(symbol.address).is_some_and(|row| !row.place.file.is_toolchain())
            });
            users.map(|symbol| loaded.address(symbol.address)).collect()
        };
        self.entries.entry(key(loaded)).or_insert_with(list).clone()
    }
}

/// The register that the CFA at `address` is reckoned from, and the offset.
fn cfa_rule(view: View<'_>, address: Address) -> Option<(Gpr, u64)> {
    let (module, address) = view.modules.locate(address)?;
    let (number, offset) = module.cfa_rule(address)?;
    let bases = [(X86_64.stack_pointer(), Gpr::Rsp), (X86_64.frame_pointer(), Gpr::Rbp)];
    let (_, base) = bases.into_iter().find(|(known, _)| *known == number)?;
    Some((base, offset.cast_unsigned()))
}

/// The sites of one search by one thread.
pub(super) struct Sites {
    pub thread: ThreadId,
    pub probes: Vec<Breakpoint>,
    /// For each probe, its meaning and the CFAs at which it counts.
    pub meanings: Vec<(Meaning, Option<RangeInclusive<Address>>)>,
}

impl Sites {
    pub fn new(thread: ThreadId) -> Self {
        Self { thread, probes: Vec::new(), meanings: Vec::new() }
    }

    /// A site that counts in any call.
    pub fn add(&mut self, address: Address, meaning: Meaning) -> &mut Breakpoint {
        self.meanings.push((meaning, None));
        let probe =
            Breakpoint { thread: Some(self.thread), ..Breakpoint::new(ProbeId(0), address) };
        self.probes.push_mut(probe)
    }

    /// A site that counts when the stack pointer is just this.
    pub fn add_at_depth(&mut self, address: Address, stack: Address, meaning: Meaning) {
        let probe = self.add(address, meaning);
        (probe.lowest_stack, probe.highest_stack) = (stack, stack);
    }

    /// The entry of every function of the user's.
    pub fn add_callees(&mut self, plans: &mut Plans, view: View<'_>) {
        for module in view.modules.iter() {
            for &entry in plans.entries(module).iter() {
                self.add(entry, Meaning::Callee);
            }
        }
    }

    pub fn add_unwinders(&mut self, view: View<'_>) {
        for (loaded, module) in view.modules.available() {
            for symbol in UNWINDERS.iter().filter_map(|name| module.symbol_named(name)) {
                self.add(loaded.address(symbol.address), Meaning::Unwinding);
            }
        }
    }

    /// A site that counts in the calls whose CFA is in `calls`. The replay tests that where it can,
    /// so that stepping over a deep recursion does not stop in each of its calls.
    pub fn add_in_calls(
        &mut self,
        view: View<'_>,
        address: Address,
        calls: RangeInclusive<Address>,
        meaning: Meaning,
    ) {
        let probe = self.add(address, meaning);
        if let Some((base, offset)) = cfa_rule(view, address) {
            probe.condition = Condition(vec![
                Operation::Register(base as u8),
                Operation::Constant(calls.start().0.wrapping_sub(offset)),
                Operation::Binary(Operator::Subtract),
                Operation::Constant(calls.end().0.wrapping_sub(calls.start().0).saturating_add(1)),
                Operation::Binary(Operator::LessUnsigned),
            ]);
        }
        if let Some((_, range)) = self.meanings.last_mut() {
            *range = Some(calls);
        }
    }

    /// The statements of `call` to which `meaning` gives one.
    pub fn add_statements(
        &mut self,
        plans: &mut Plans,
        view: View<'_>,
        call: &Call,
        meaning: impl Fn(&Statement) -> Option<Meaning>,
    ) {
        for statement in plans.statements(call).iter() {
            if let Some(meaning) = meaning(statement) {
                self.add_in_calls(view, statement.address, call.cfa..=call.cfa, meaning);
            }
        }
    }

    /// The statements of many calls, with one probe for all the calls of a recursive function.
    pub fn add_others(
        &mut self,
        plans: &mut Plans,
        view: View<'_>,
        calls: impl Iterator<Item = Call>,
    ) {
        #[expect(clippy::mutable_key_type, reason = "an instance is hashed by its entry alone")]
        let mut functions: HashMap<FunctionInstance, (Call, Address, Address)> = HashMap::new();
        for call in calls {
            let cfa = call.cfa;
            let (_, lowest, highest) =
                functions.entry(call.function.clone()).or_insert((call, cfa, cfa));
            (*lowest, *highest) = (cfa.min(*lowest), cfa.max(*highest));
        }
        let mut functions: Vec<_> = functions.into_values().collect();
        functions.sort_by_key(|(call, ..)| call.function.inline_depth());
        for (call, lowest, highest) in functions {
            for statement in plans.statements(&call).iter() {
                let meaning = Meaning::Other(statement.clone());
                self.add_in_calls(view, statement.address, lowest..=highest, meaning);
            }
        }
    }
}
