//! Which instructions only move bytes, and from where to where.

use iced_x86::{Instruction, Mnemonic};

/// Where an instruction takes one byte of its first operand from.
#[derive(Debug, PartialEq)]
pub enum Source {
    /// This operand, at this offset.
    Operand(u32, u64),
    /// Nowhere: the byte stays as it was.
    Unchanged,
}

/// Instructions that put their last operand's bytes, in order, at the start of their first.
#[rustfmt::skip]
fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.op_count() == 2 && matches!(
        instruction.mnemonic(),
        Mov | Movzx | Movsx | Movsxd | Movd | Movq | Movss | Movsd | Movsb | Movsw | Movsq | Lddqu
            | Movaps | Movups | Movapd | Movupd | Movdqa | Movdqu | Movnti | Movntdq | Movntps
            | Vmovd | Vmovq | Vmovss | Vmovsd | Vmovaps | Vmovups | Vmovapd | Vmovupd | Vmovdqa
            | Vmovdqu | Vmovntdq | Vmovdqa32 | Vmovdqa64 | Vmovdqu8 | Vmovdqu32 | Vmovdqu64
            | Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovne | Cmovg | Cmovge | Cmovl | Cmovle
            | Cmovs | Cmovns | Cmovo | Cmovno | Cmovp | Cmovnp
    )
}

/// Where the byte at `offset` in the first operand comes from, or `None` if it is computed.
///
/// Optimised code gathers fields in vector registers to store them at once, so that counts too.
pub fn source(instruction: &Instruction, offset: u64) -> Option<Source> {
    use Mnemonic::*;
    let is_store = !instruction.op0_register().is_vector_register();
    let immediate = u64::from(instruction.immediate8());
    // An AVX form names the operand whose other bytes are kept. An SSE form keeps its first one's.
    let is_avx = instruction.encoding() != iced_x86::EncodingKind::Legacy;
    let (kept, other) = if is_avx { (1, 2) } else { (0, 1) };
    let from = |operand: u32, at: u64| match operand {
        0 if at == offset => Source::Unchanged,
        _ => Source::Operand(operand, at),
    };
    let insert = |size: u64, slot: u64, start: u64| match offset / size == slot {
        true => from(other, start + offset % size),
        false => from(kept, offset),
    };
    let extract = |size: u64, slot: u64| (offset < size).then(|| from(1, slot * size + offset));
    let (lane, in_lane) = (offset / 16 * 16, offset % 16);
    let interleave = |size: u64, half: u64| {
        let operand = if (in_lane / size).is_multiple_of(2) { kept } else { other };
        from(operand, lane + half + in_lane / size / 2 * size + offset % size)
    };
    let shuffle =
        |operand| from(operand, lane + (immediate >> (in_lane / 4 * 2) & 3) * 4 + offset % 4);
    let is_merge = instruction.op_kinds().all(|kind| kind == iced_x86::OpKind::Register);
    Some(match instruction.mnemonic() {
        Movss | Vmovss if is_merge => insert(4, 0, 0),
        Movsd | Vmovsd if is_merge => insert(8, 0, 0),
        Movd | Vmovd => extract(4, 0)?,
        Movq | Vmovq => extract(8, 0)?,
        _ if is_move(instruction) => from(1, offset),
        Movlps | Movlpd | Vmovlps | Vmovlpd if is_store => extract(8, 0)?,
        Movhps | Movhpd | Vmovhps | Vmovhpd if is_store => extract(8, 1)?,
        Movlps | Movlpd | Vmovlps | Vmovlpd => insert(8, 0, 0),
        Movhps | Movhpd | Vmovhps | Vmovhpd | Movlhps | Vmovlhps => insert(8, 1, 0),
        Movhlps | Vmovhlps => insert(8, 0, 8),
        Pinsrb | Vpinsrb => insert(1, immediate & 15, 0),
        Pinsrw | Vpinsrw => insert(2, immediate & 7, 0),
        Pinsrd | Vpinsrd => insert(4, immediate & 3, 0),
        Pinsrq | Vpinsrq => insert(8, immediate & 1, 0),
        Vinserti128 | Vinsertf128 => insert(16, immediate & 1, 0),
        Pextrb | Vpextrb => extract(1, immediate & 15)?,
        Pextrw | Vpextrw => extract(2, immediate & 7)?,
        Pextrd | Vpextrd | Extractps | Vextractps => extract(4, immediate & 3)?,
        Pextrq | Vpextrq => extract(8, immediate & 1)?,
        Vextracti128 | Vextractf128 => extract(16, immediate & 1)?,
        Punpckldq | Vpunpckldq | Unpcklps | Vunpcklps => interleave(4, 0),
        Punpckhdq | Vpunpckhdq | Unpckhps | Vunpckhps => interleave(4, 8),
        Punpcklqdq | Vpunpcklqdq | Unpcklpd | Vunpcklpd => interleave(8, 0),
        Punpckhqdq | Vpunpckhqdq | Unpckhpd | Vunpckhpd => interleave(8, 8),
        Pshufd | Vpshufd => shuffle(1),
        Shufps | Vshufps => shuffle(if in_lane < 8 { kept } else { other }),
        Movddup | Vmovddup => from(1, lane + offset % 8),
        Vpbroadcastb => from(1, 0),
        Vpbroadcastd | Vbroadcastss => from(1, offset % 4),
        Vpbroadcastq | Vbroadcastsd => from(1, offset % 8),
        _ => return None,
    })
}

/// Whether an instruction that writes a register by itself leaves the byte at `offset` as it was.
pub fn widens_in_place(instruction: &Instruction, offset: u64) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Cbw => offset < 1,
        Mnemonic::Cwde => offset < 2,
        Mnemonic::Cdqe => offset < 4,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::Source::{Operand, Unchanged};
    use super::*;

    #[test]
    fn bytes_are_followed_through_vector_instructions() {
        let cases: [(&[u8], u64, Option<Source>); 9] = [
            (&[0x66, 0x0f, 0x6c, 0xc1], 2, Some(Unchanged)), // punpcklqdq xmm0, xmm1
            (&[0x66, 0x0f, 0x6c, 0xc1], 10, Some(Operand(1, 2))),
            (&[0x66, 0x0f, 0x62, 0xc1], 9, Some(Operand(0, 5))), // punpckldq xmm0, xmm1
            (&[0x0f, 0x17, 0x07], 1, Some(Operand(1, 9))),       // movhps [rdi], xmm0
            (&[0xc4, 0xe3, 0xf1, 0x22, 0xc0, 1], 8, Some(Operand(2, 0))), // vpinsrq xmm0, xmm1, rax, 1
            (&[0xc4, 0xe3, 0xf1, 0x22, 0xc0, 1], 7, Some(Operand(1, 7))),
            (&[0x66, 0x0f, 0x70, 0xc1, 0xe1], 1, Some(Operand(1, 5))), // pshufd xmm0, xmm1, 0xe1
            (&[0xf3, 0x0f, 0x7e, 0xc1], 8, None),                      // movq xmm0, xmm1
            (&[0x66, 0x0f, 0xfe, 0xc1], 0, None),                      // paddd xmm0, xmm1
        ];
        for (code, offset, expected) in cases {
            let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
            assert_eq!(source(&instruction, offset), expected, "{code:x?} at {offset}");
        }
    }
}
