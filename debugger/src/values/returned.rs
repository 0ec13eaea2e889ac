//! Where a function leaves its result on x86-64: by the System V ABI, or by rustc's own rules.

use iced_x86::Register;

use super::delivery;
use super::entry::Entry;
use super::location::{expression_at, sole_register};
use super::object::{Object, Place};
use super::types::{FloatFormat, Kind, Length, Offset, Type};
use super::{Error, Inspector, Language, Result, Value};
use crate::symbols::FunctionInstance;
use crate::target::{Address, Architecture, Registers};

/// DWARF numbers: rax and rdx, xmm0 and xmm1, st0 and st1.
const INTEGER_RESULTS: [u16; 2] = [0, 1];
const FLOAT_RESULTS: [u16; 2] = [17, 18];
const X87_RESULTS: [u16; 2] = [33, 34];
const RESULT_NAMES: [[Register; 2]; 3] = [
    [Register::RAX, Register::RDX],
    [Register::XMM0, Register::XMM1],
    [Register::ST0, Register::ST1],
];
const MOST_PARTS: usize = 4096;
const MOST_SAMPLES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Integer,
    Float,
    X87,
}

/// A run of bytes that travels in one register.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    offset: u64,
    size: u64,
    class: Class,
}

impl Inspector<'_> {
    /// What `function` gave back, from the registers just after its return. An inlined call has
    /// no such place, and nothing is given for it or for a function without a result.
    pub fn return_value(
        &self,
        function: &FunctionInstance,
        registers: &Registers,
    ) -> Option<Value> {
        let language =
            Language::of(function.language()).filter(|&language| language != Language::Go)?;
        let is_own = |module: &crate::symbols::Module| {
            module.function_at(function.entry()).is_some_and(|found| found.physical() == *function)
        };
        let (loaded, module) = self.modules.available().find(|(_, module)| is_own(module))?;
        let entry = Entry::new(function.die().clone(), loaded);
        let of = self.type_of(&entry, language);
        if registers.architecture() != Architecture::X86_64
            || matches!(of.kind(), Kind::Void)
            || of.size() == Some(0)
        {
            return None;
        }
        // The optimizer may change how a function is called if it sees every call.
        let symbol = module.symbol_at(function.entry());
        let (is_local, symbol) =
            symbol.map_or((true, String::new()), |symbol| (!symbol.is_external, symbol.name));
        let is_changed = [".isra", ".constprop", ".part"].iter().any(|mark| symbol.contains(mark))
            || entry.attribute(gimli::DW_AT_calling_convention)
                == Some(convention(gimli::DW_CC_nocall));
        let is_rust_abi = language == Language::Rust && entry.has(gimli::DW_AT_linkage_name);
        let pieces = if is_rust_abi { self.rust_pieces(&of) } else { self.system_v_pieces(&of) };
        let is_gcc = entry.die.unit().producer().is_some_and(|it| it.starts_with("GNU "));
        let back = Some(registers.pc()).filter(|&pc| loaded.span.contains(pc));
        let back = back.map(|pc| loaded.file_address(pc));
        let is_private = is_local
            && is_optimized(&entry)
            && back.is_some_and(|back| !delivery::is_indirect(module, function, back));
        // gcc gives a new name to a function that it changes, and LLVM often leaves no sign.
        let is_delivered = |pieces: &[Piece]| {
            let mut unused = RESULT_NAMES.map(IntoIterator::into_iter);
            let mut used = pieces.iter().filter_map(|it| unused[it.class as usize].next());
            !is_private || is_gcc || used.all(|it| delivery::fills(module, function, back, it))
        };
        let place = match pieces {
            _ if is_changed => Err(Error::OptimizedOut),
            Some(pieces) if !is_delivered(&pieces) => Err(Error::OptimizedOut),
            Some(pieces) => gather(&pieces, registers),
            // LLVM does not give back the address of such a result to a caller that it can see.
            None if is_private && !is_gcc => back
                .and_then(|back| delivery::destination(module, function, back, registers))
                .map(Place::Memory)
                .ok_or(Error::OptimizedOut),
            None => registers
                .get(INTEGER_RESULTS[0])
                .map(|at| Place::Memory(Address(at)))
                .ok_or(Error::OptimizedOut),
        };
        Some(Value::new(Object { of, place: place.unwrap_or_else(Place::Missing) }, None))
    }

    /// Every scalar in a small type, in any variant, and whether one is in an array.
    fn scalars(&self, of: &Type) -> Option<(Vec<Piece>, bool)> {
        let (mut pending, mut scalars, mut has_array) =
            (vec![(0u64, of.clone())], Vec::new(), false);
        for _ in 0..MOST_PARTS {
            let Some((offset, part)) = pending.pop() else {
                scalars.sort();
                scalars.dedup();
                return Some((scalars, has_array));
            };
            let size = part.size().filter(|&size| size <= 32 && offset <= 32)?;
            let class =
                |format| if format == FloatFormat::Extended { Class::X87 } else { Class::Float };
            match part.kind() {
                _ if size == 0 => {}
                Kind::Record(record) => {
                    let variants = record.variants().into_iter().flat_map(|listed| {
                        listed
                            .variants
                            .iter()
                            .map(|variant| &variant.member)
                            .chain(&listed.discriminant)
                    });
                    for member in record.members().iter().chain(variants) {
                        match member.offset {
                            Offset::Bytes(inner) => pending
                                .push((offset.checked_add(inner)?, member.link.resolve(self))),
                            Offset::Bits { start, count } => {
                                let ends = [start, start.checked_add(count.max(1) - 1)?];
                                scalars.extend(ends.map(|bit| Piece {
                                    offset: offset + bit / 8,
                                    size: 1,
                                    class: Class::Integer,
                                }));
                            }
                            _ => return None,
                        }
                    }
                }
                Kind::Array { element, length: Length::Known(length) } => {
                    has_array = true;
                    pending.extend(
                        (0..*length)
                            .map(|index| (offset + index * (size / length), element.clone())),
                    );
                }
                Kind::Float(format) => scalars.push(Piece { offset, size, class: class(*format) }),
                Kind::Complex(format) => {
                    scalars.extend([0, size / 2].map(|half| Piece {
                        offset: offset + half,
                        size: size / 2,
                        class: class(*format),
                    }));
                }
                _ => scalars.push(Piece { offset, size, class: Class::Integer }),
            }
        }
        None
    }

    /// Nothing if the value is returned in memory.
    fn system_v_pieces(&self, of: &Type) -> Option<Vec<Piece>> {
        let (size, (scalars, _)) = (of.size()?, self.scalars(of)?);
        let is_aligned = scalars.iter().all(|scalar| scalar.offset % scalar.size.max(1) == 0);
        if size > 16 && !matches!(of.kind(), Kind::Complex(FloatFormat::Extended))
            || !is_aligned
            || !self.is_trivial(of)
        {
            return None;
        }
        if scalars.iter().any(|scalar| scalar.size == 16 && scalar.class != Class::Integer) {
            return scalars.iter().all(|scalar| scalar.size == 16).then_some(scalars);
        }
        let eightbyte = |offset: u64| {
            let inside = scalars.iter().filter(|scalar| {
                scalar.offset < offset + 8 && offset < scalar.offset + scalar.size
            });
            Some(Piece { offset, size: 8, class: inside.map(|scalar| scalar.class).min()? })
        };
        Some([0, 8].into_iter().filter_map(eightbyte).collect())
    }

    /// One or two scalars travel each in its own register, and whatever else fits in one does so.
    fn rust_pieces(&self, of: &Type) -> Option<Vec<Piece>> {
        let (size, (scalars, has_array)) =
            (of.size().filter(|&size| size <= 16)?, self.scalars(of)?);
        let whole = |offset| Piece { offset, size: 8, class: Class::Integer };
        match scalars[..] {
            [only] if !has_array && only.size == 16 && only.class == Class::Integer => {
                Some(vec![whole(0), whole(8)])
            }
            [only] if !has_array && only.size == size => Some(scalars),
            [first, second] if !has_array && first.offset + first.size <= second.offset => {
                Some(scalars)
            }
            _ => (size <= 8).then(|| vec![whole(0)]),
        }
    }

    /// Whether C++ may copy it by its bytes. clang says; for gcc the member functions tell.
    pub(super) fn is_trivial(&self, of: &Type) -> bool {
        let mut trivial = true;
        of.walk(self, |part| {
            let Some(class) = part.record().and_then(|record| record.entry()) else { return true };
            if let Some(stated) = class.attribute(gimli::DW_AT_calling_convention) {
                trivial &= stated != convention(gimli::DW_CC_pass_by_reference);
                return false;
            }
            trivial &= !part.members().iter().any(|member| member.is_virtual_table_pointer())
                && !class.children().any(|child| self.is_own_copy_or_destructor(&child, part));
            true
        });
        trivial
    }

    fn is_own_copy_or_destructor(&self, function: &Entry, class: &Type) -> bool {
        let is_provided = function.tag() == gimli::DW_TAG_subprogram
            && !function.has(gimli::DW_AT_artificial)
            && !function.has(gimli::DW_AT_deleted)
            && function.unsigned(gimli::DW_AT_defaulted)
                != Some(gimli::DW_DEFAULTED_in_class.0.into());
        let name = function.name().filter(|_| is_provided).unwrap_or_default();
        let takes_own_class = || {
            let is_written = |child: &Entry| {
                child.tag() == gimli::DW_TAG_formal_parameter && !child.has(gimli::DW_AT_artificial)
            };
            let parameters: Vec<_> = function
                .children()
                .filter(is_written)
                .map(|child| self.type_of(&child, Language::Cpp))
                .collect();
            matches!(&parameters[..], [only] if matches!(only.kind(),
                Kind::Pointer { target, reference: true } if target.defined_name() == class.defined_name()))
        };
        name.starts_with('~') || name == class.short_name() && takes_own_class()
    }
}

/// Only gcc says so. clang then describes every call, and for rustc it shows in variables
/// that have a register for their place.
fn is_optimized(function: &Entry) -> bool {
    let unit = function.die.unit();
    let has_register = |sample: FunctionInstance| {
        let variables =
            [sample.clone()].into_iter().chain(sample.all_inlined_calls()).flat_map(|call| {
                let entry = call.entry();
                function
                    .sibling(call.die().clone())
                    .children()
                    .map(move |variable| (variable, entry))
            });
        variables
            .filter_map(|(variable, entry)| {
                expression_at(&variable, gimli::DW_AT_location, Some(entry)).ok()
            })
            .any(|(holder, place)| sole_register(&holder, &place).is_some())
    };
    unit.is_optimized().unwrap_or_else(|| {
        [gimli::DW_AT_call_all_calls, gimli::DW_AT_GNU_all_call_sites]
            .iter()
            .any(|&it| function.has(it))
            || FunctionInstance::of(&function.die)
                .into_iter()
                .chain(unit.functions().take(MOST_SAMPLES))
                .any(has_register)
    })
}

fn convention(convention: gimli::DwCc) -> gimli::AttributeValue<crate::symbols::Reader> {
    gimli::AttributeValue::CallingConvention(convention)
}

fn gather(pieces: &[Piece], registers: &Registers) -> Result<Place> {
    let mut unused = [INTEGER_RESULTS, FLOAT_RESULTS, X87_RESULTS].map(IntoIterator::into_iter);
    let mut bytes = vec![0; 64];
    for piece in pieces {
        let register =
            unused[piece.class as usize].next().and_then(|number| registers.bytes(number));
        let slots = bytes.iter_mut().skip(piece.offset as usize).take(piece.size as usize);
        slots.zip(register.ok_or(Error::OptimizedOut)?).for_each(|(slot, byte)| *slot = byte);
    }
    Ok(Place::holding(bytes))
}
