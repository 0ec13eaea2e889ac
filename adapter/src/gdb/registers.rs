//! The registers of x86-64 up to AVX, and the description that tells gdb their order.

use std::ops::Range;
use std::sync::LazyLock;

use backspool_debugger::target::Registers;
use gdbstub::arch::{self, Arch};

#[rustfmt::skip]
const GENERAL: [(&str, u16); 17] = [
    ("rax", 0), ("rbx", 3), ("rcx", 2), ("rdx", 1), ("rsi", 4), ("rdi", 5), ("rbp", 6), ("rsp", 7),
    ("r8", 8), ("r9", 9), ("r10", 10), ("r11", 11), ("r12", 12), ("r13", 13), ("r14", 14),
    ("r15", 15), ("rip", 16),
];
const SEGMENTS: [(&str, u16); 6] =
    [("cs", 51), ("ss", 52), ("ds", 53), ("es", 50), ("fs", 54), ("gs", 55)];
#[rustfmt::skip]
const FLAGS: [(&str, u8); 9] = [
    ("CF", 0), ("PF", 2), ("AF", 4), ("ZF", 6), ("SF", 7), ("TF", 8), ("IF", 9), ("DF", 10),
    ("OF", 11),
];
/// The ways to look at 128 bits: gdb's name for each, its element and their number.
const LANES: [(&str, &str, u8); 6] = [
    ("v4_float", "ieee_single", 4),
    ("v2_double", "ieee_double", 2),
    ("v16_int8", "int8", 16),
    ("v8_int16", "int16", 8),
    ("v4_int32", "int32", 4),
    ("v2_int64", "int64", 2),
];

/// One register as gdb knows it.
struct Register {
    feature: &'static str,
    name: String,
    kind: &'static str,
    /// Its DWARF number, unless no target has it.
    number: Option<u16>,
    /// The part of that register.
    bytes: Range<usize>,
}

static LAYOUT: LazyLock<Vec<Register>> = LazyLock::new(|| {
    let mut all = Vec::new();
    let mut add = |feature, name: &str, kind, number, bytes| {
        all.push(Register { feature, name: name.to_owned(), kind, number, bytes });
    };
    for (name, number) in GENERAL {
        let kind = match name {
            "rip" => "code_ptr",
            "rbp" | "rsp" => "data_ptr",
            _ => "int64",
        };
        add("core", name, kind, Some(number), 0..8);
    }
    add("core", "eflags", "flags", Some(Registers::X86_FLAGS), 0..4);
    SEGMENTS.into_iter().for_each(|(name, number)| add("core", name, "int32", Some(number), 0..4));
    (0..8)
        .for_each(|index| add("core", &format!("st{index}"), "i387_ext", Some(33 + index), 0..10));
    add("core", "fctrl", "int32", Some(65), 0..4);
    add("core", "fstat", "int32", Some(66), 0..4);
    for name in ["ftag", "fiseg", "fioff", "foseg", "fooff", "fop"] {
        add("core", name, "int32", None, 0..4);
    }
    (0..16).for_each(|index| add("sse", &format!("xmm{index}"), "lanes", Some(17 + index), 0..16));
    add("sse", "mxcsr", "int32", Some(64), 0..4);
    add("linux", "orig_rax", "int64", None, 0..8);
    add("segments", "fs_base", "int64", Some(Registers::X86_FS_BASE), 0..8);
    add("segments", "gs_base", "int64", Some(Registers::X86_GS_BASE), 0..8);
    (0..16)
        .for_each(|index| add("avx", &format!("ymm{index}h"), "uint128", Some(17 + index), 16..32));
    all
});

/// The types that the registers of a feature have, beyond those that gdb has built in.
fn types_of(feature: &str) -> String {
    match feature {
        "core" => {
            let fields = FLAGS
                .map(|(name, bit)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#));
            format!(r#"<flags id="flags" size="4">{}</flags>"#, fields.concat())
        }
        "sse" => {
            let vectors = LANES.map(|(name, element, count)| {
                format!(r#"<vector id="{name}" type="{element}" count="{count}"/>"#)
            });
            let fields = LANES.map(|(name, ..)| format!(r#"<field name="{name}" type="{name}"/>"#));
            let whole = r#"<field name="uint128" type="uint128"/>"#;
            format!(r#"{}<union id="lanes">{}{whole}</union>"#, vectors.concat(), fields.concat())
        }
        _ => String::new(),
    }
}

static DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    let mut text =
        "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>".to_owned();
    for registers in LAYOUT.chunk_by(|one, next| one.feature == next.feature) {
        let feature = registers[0].feature;
        text += &format!(r#"<feature name="org.gnu.gdb.i386.{feature}">{}"#, types_of(feature));
        for Register { name, kind, bytes, .. } in registers {
            text += &format!(r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#, 8 * bytes.len());
        }
        text += "</feature>";
    }
    text + "</target>"
});

/// The architecture, for gdbstub.
pub enum Amd64 {}

impl Arch for Amd64 {
    type Usize = u64;
    type Registers = RegisterFile;
    type BreakpointKind = usize;
    type RegId = ();

    fn target_description_xml() -> Option<&'static str> {
        Some(&DESCRIPTION)
    }
}

/// The registers of one thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegisterFile(pub Option<Registers>);

impl arch::Registers for RegisterFile {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.0.as_ref().map_or(0, |registers| registers.pc().0)
    }

    fn gdb_serialize(&self, mut write_byte: impl FnMut(Option<u8>)) {
        for Register { number, bytes, .. } in LAYOUT.iter() {
            let value = self.0.as_ref().zip(*number).and_then(|(all, number)| all.bytes(number));
            let value = value.filter(|value| value.len() > bytes.start);
            // A narrower register is extended with zeros.
            bytes
                .clone()
                .for_each(|at| write_byte(value.as_ref().map(|it| *it.get(at).unwrap_or(&0))));
        }
    }

    /// Writing is refused afterwards, where it does not end the connection.
    fn gdb_deserialize(&mut self, _: &[u8]) -> Result<(), ()> {
        Ok(())
    }
}
