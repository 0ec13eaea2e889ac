//! Call frame information: `.eh_frame` and `.debug_frame`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EvaluationResult,
    ParsedEhFrameHdr, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
};
use object::elf::PT_GNU_EH_FRAME;

use super::go::{self, Link};
use crate::symbols::elf::Elf;
use crate::symbols::{FileAddress, FileRange, Module, RangeMap, Reader, lock};
use crate::target::{Address, Architecture, Registers, Target};

type Description = gimli::FrameDescriptionEntry<Reader>;

/// How many operations one expression may take. Real ones take a dozen.
const EXPRESSION_LIMIT: u32 = 1000;

/// The unwind tables of one module.
pub(crate) struct UnwindTables {
    vendor: gimli::Vendor,
    bases: BaseAddresses,
    eh_frame: EhFrame<Reader>,
    header: Option<ParsedEhFrameHdr<Reader>>,
    /// Stands in for the header's search table, which static programs may lack.
    eh_frame_index: OnceLock<RangeMap<usize>>,
    debug_frame: OnceLock<Option<(DebugFrame<Reader>, RangeMap<usize>)>>,
    go_links: OnceLock<Vec<(FileRange, Link)>>,
    /// Recursion and stepping ask for the same few addresses again and again.
    rows: Mutex<HashMap<FileAddress, Option<Arc<Row>>>>,
}

/// How to find the caller from one instruction.
pub(super) struct Row {
    rules: UnwindTableRow<usize>,
    /// The section that the rules' expressions are in.
    section: Reader,
    encoding: gimli::Encoding,
    return_column: u16,
    pub is_signal_frame: bool,
}

impl UnwindTables {
    pub fn new(elf: &Elf) -> Self {
        let mut bases = BaseAddresses::default();
        let header = elf.segments_of(PT_GNU_EH_FRAME).next().and_then(|segment| {
            bases = bases.clone().set_eh_frame_hdr(segment.address.0);
            EhFrameHdr::from(Reader::new(elf.bytes_at(segment.address)?)).parse(&bases, 8).ok()
        });
        let by_section =
            elf.section(".eh_frame").map(|section| (section.address, elf.stored(section)));
        let by_header = || {
            let address = FileAddress(header.as_ref()?.eh_frame_ptr().direct().ok()?);
            Some((address, elf.bytes_at(address)?))
        };
        let (address, bytes) = by_section.or_else(by_header).unwrap_or_default();
        let vendor = match elf.architecture {
            Architecture::X86_64 => gimli::Vendor::Default,
            Architecture::Aarch64 => gimli::Vendor::AArch64,
        };
        let mut eh_frame = EhFrame::from(Reader::new(bytes));
        eh_frame.set_vendor(vendor);
        Self {
            vendor,
            bases: bases.set_eh_frame(address.0),
            eh_frame,
            header,
            eh_frame_index: OnceLock::new(),
            debug_frame: OnceLock::new(),
            go_links: OnceLock::new(),
            rows: Mutex::default(),
        }
    }

    /// The rules at `address` of `module`, whose tables these are.
    pub(super) fn row(&self, module: &Module, address: FileAddress) -> Option<Arc<Row>> {
        let known = lock(&self.rows).get(&address).cloned();
        known.unwrap_or_else(|| {
            let row = self.eh_frame_row(address).or_else(|| self.debug_frame_row(module, address));
            lock(&self.rows).entry(address).or_insert(row.map(Arc::new)).clone()
        })
    }

    /// How the function at `address` is linked to its caller, if it is one that Go links oddly.
    pub(super) fn go_link(&self, module: &Module, address: FileAddress) -> Option<Link> {
        let mut links = self.go_links.get_or_init(|| go::links(module)).iter();
        links.find(|(range, _)| range.contains(&address)).map(|&(_, link)| link)
    }

    pub(super) fn eh_frame_description(&self, address: FileAddress) -> Option<Description> {
        match self.header.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => table
                .fde_for_address(&self.eh_frame, &self.bases, address.0, EhFrame::cie_from_offset)
                .ok(),
            None => {
                let index = self.eh_frame_index.get_or_init(|| index(&self.eh_frame, &self.bases));
                indexed_description(&self.eh_frame, &self.bases, index, address)
            }
        }
    }

    fn eh_frame_row(&self, address: FileAddress) -> Option<Row> {
        Row::new(&self.eh_frame, &self.bases, &self.eh_frame_description(address)?, address)
    }

    fn debug_frame_row(&self, module: &Module, address: FileAddress) -> Option<Row> {
        let load = || {
            let mut section =
                DebugFrame::from(module.elf_with_debug_frame()?.section_reader(".debug_frame"));
            section.set_vendor(self.vendor);
            let index = index(&section, &self.bases);
            Some((section, index))
        };
        let (section, index) = self.debug_frame.get_or_init(load).as_ref()?;
        Row::new(
            section,
            &self.bases,
            &indexed_description(section, &self.bases, index, address)?,
            address,
        )
    }
}

fn index<S: UnwindSection<Reader>>(section: &S, bases: &BaseAddresses) -> RangeMap<usize> {
    let descriptions =
        section.entries(bases).map_while(Result::ok).filter_map(|entry| match entry {
            CieOrFde::Cie(_) => None,
            CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
        });
    descriptions
        .filter(|each| each.initial_address() != 0)
        .map(|each| {
            (FileAddress(each.initial_address())..FileAddress(each.end_address()), each.offset())
        })
        .collect()
}

fn indexed_description<S: UnwindSection<Reader>>(
    section: &S,
    bases: &BaseAddresses,
    index: &RangeMap<usize>,
    address: FileAddress,
) -> Option<Description> {
    let offset = *index.containing(address).next()?;
    section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()
}

/// What the rules say of a caller.
pub(super) struct Recovered {
    pub registers: Registers,
    /// The rules mark this as the first function of its thread.
    pub is_outermost: bool,
}

impl Row {
    fn new<S>(
        section: &S,
        bases: &BaseAddresses,
        description: &Description,
        address: FileAddress,
    ) -> Option<Self>
    where
        S: UnwindSection<Reader> + gimli::Section<Reader>,
    {
        let mut context = UnwindContext::new();
        Some(Self {
            rules: description
                .unwind_info_for_address(section, bases, &mut context, address.0)
                .ok()?
                .clone(),
            section: section.reader().clone(),
            encoding: description.cie().encoding(),
            return_column: description.cie().return_address_register().0,
            is_signal_frame: description.is_signal_trampoline(),
        })
    }

    pub fn cfa(&self, target: &dyn Target, registers: &Registers) -> Option<Address> {
        match *self.rules.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some(Address(registers.get(register.0)?) + offset as u64)
            }
            CfaRule::Expression(expression) => {
                self.evaluate(expression, None, target, registers).map(Address)
            }
        }
    }

    /// The caller's registers. Its pc is unknown if the return address could not be read.
    pub fn recover(&self, target: &dyn Target, registers: &Registers, cfa: Address) -> Recovered {
        let architecture = registers.architecture();
        let mut caller = registers.preserved_by_call();
        caller.set(architecture.stack_pointer(), Some(cfa.0));
        // An AArch64 function that has not saved its link register still has it.
        let mut return_address =
            registers.get(self.return_column).filter(|_| architecture == Architecture::Aarch64);
        let mut is_outermost = false;
        for (register, rule) in self.rules.registers() {
            let read = |address: u64| target.read_u64(Address(address)).ok();
            let value = match *rule {
                RegisterRule::Undefined | RegisterRule::Architectural => None,
                RegisterRule::SameValue => registers.get(register.0),
                RegisterRule::Offset(offset) => read(cfa.0.wrapping_add_signed(offset)),
                RegisterRule::ValOffset(offset) => Some(cfa.0.wrapping_add_signed(offset)),
                RegisterRule::Register(other) => registers.get(other.0),
                RegisterRule::Expression(code) => {
                    self.evaluate(code, Some(cfa), target, registers).and_then(read)
                }
                RegisterRule::ValExpression(code) => {
                    self.evaluate(code, Some(cfa), target, registers)
                }
                RegisterRule::Constant(value) => Some(value),
            };
            caller.set(register.0, value);
            if register.0 == self.return_column {
                (return_address, is_outermost) = (value, *rule == RegisterRule::Undefined);
            }
        }
        caller.set(architecture.program_counter(), return_address);
        Recovered { registers: caller, is_outermost }
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        cfa: Option<Address>,
        target: &dyn Target,
        registers: &Registers,
    ) -> Option<u64> {
        let mut evaluation =
            expression.get(&EhFrame::from(self.section.clone())).ok()?.evaluation(self.encoding);
        evaluation.set_max_iterations(EXPRESSION_LIMIT);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa.0);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => {
                    return evaluation.value_result()?.to_u64(u64::MAX).ok();
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(gimli::Value::Generic(registers.get(register.0)?)),
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let mut bytes = [0; 8];
                    target.read_exact(Address(address), bytes.get_mut(..size.into())?).ok()?;
                    evaluation.resume_with_memory(gimli::Value::Generic(u64::from_le_bytes(bytes)))
                }
                _ => return None,
            }
            .ok()?;
        }
    }
}

impl Module {
    /// The DWARF number of a register and an offset, if their sum is the CFA at `address`.
    pub fn cfa_rule(&self, address: FileAddress) -> Option<(u16, i64)> {
        match *self.unwind_tables().row(self, address)?.rules.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((register.0, offset)),
            CfaRule::Expression(_) => None,
        }
    }
}
