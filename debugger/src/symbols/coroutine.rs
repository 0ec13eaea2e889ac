//! The body of a Rust `async` function or block, which is compiled to the `poll` of a state machine.

use gimli::{Operation, Register};
use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::{Die, FileAddress, FunctionInstance, Module, Reader};

/// A future lies under `Pin` and a pointer.
const MOST_WRAPPERS: usize = 4;

/// What debug info says of the future that a function polls.
pub struct Coroutine {
    /// Where the future keeps the byte that is its state.
    pub state_offset: u64,
    /// The DWARF register and offset at which the future's address is kept after the prologue.
    /// Optimised code has no one place for it.
    pub slot: Option<(u16, i64)>,
    await_lines: Vec<u64>,
}

fn sole_operation(die: &Die, attribute: gimli::DwAt) -> Option<Operation<Reader>> {
    let mut operations =
        die.attribute(attribute)?.exprloc_value()?.operations(die.unit().raw().encoding());
    let first = operations.next().ok()??;
    operations.next().ok()?.is_none().then_some(first)
}

fn child(die: &Die, tag: gimli::DwTag) -> Option<Die> {
    die.children().find(|child| child.tag() == tag)
}

fn type_of(die: &Die) -> Option<Die> {
    die.holder_of(gimli::DW_AT_type)?.reference(gimli::DW_AT_type)
}

impl FunctionInstance {
    /// Its future, if it is the body of an `async` function or block.
    pub fn coroutine(&self) -> Option<Coroutine> {
        self.die().name().filter(|name| name.starts_with("{async_"))?;
        let parameter = child(self.die(), gimli::DW_TAG_formal_parameter)?;
        let inner =
            |outer: &Die| type_of(outer).or_else(|| type_of(&child(outer, gimli::DW_TAG_member)?));
        let mut types = std::iter::successors(type_of(&parameter), inner).take(MOST_WRAPPERS);
        let states = types.find_map(|each| child(&each, gimli::DW_TAG_variant_part))?;
        let suspensions = states.children().filter(|state| {
            state
                .unsigned(gimli::DW_AT_discr_value)
                .is_some_and(|it| it >= Coroutine::FIRST_SUSPENDED.into())
        });
        let line =
            |state: Die| child(&state, gimli::DW_TAG_member)?.unsigned(gimli::DW_AT_decl_line);
        let base = sole_operation(self.die(), gimli::DW_AT_frame_base);
        Some(Coroutine {
            state_offset: states
                .reference(gimli::DW_AT_discr)?
                .unsigned(gimli::DW_AT_data_member_location)?,
            slot: match base.zip(sole_operation(&parameter, gimli::DW_AT_location)) {
                Some((
                    Operation::Register { register: Register(base) },
                    Operation::FrameOffset { offset },
                )) => Some((base, offset)),
                _ => None,
            },
            await_lines: suspensions.filter_map(line).collect(),
        })
    }
}

impl Coroutine {
    /// The state of a future until its first poll is over.
    pub const UNRESUMED: u8 = 0;
    /// The states from this one up are those of a future that waits at an `await`.
    pub const FIRST_SUSPENDED: u8 = 3;

    /// Whether a statement only leads back into an `await`. A first pass over its line never runs it.
    pub(super) fn is_resumption(&self, module: &Module, address: FileAddress, line: u32) -> bool {
        let code = module.bytes_at(address).unwrap_or_default();
        let mut flow =
            Decoder::new(64, &code, DecoderOptions::NONE).into_iter().map(|it| it.flow_control());
        self.await_lines.contains(&line.into())
            && flow.find(|kind| *kind != FlowControl::Next)
                == Some(FlowControl::UnconditionalBranch)
    }
}
