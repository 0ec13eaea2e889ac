//! Numbers: from bits, and to text.

use super::object::Place;
use super::types::FloatFormat;
use super::{Error, Inspector, Language};

/// Keeps the low `width` bits, and fills the rest with their sign or with zeros.
pub(crate) fn extend(bits: u128, width: u64, signed: bool) -> u128 {
    match (128u64.saturating_sub(width), signed) {
        (128, _) => 0,
        (spare, true) => ((bits << spare) as i128 >> spare) as u128,
        (spare, false) => bits << spare >> spare,
    }
}

/// The number in up to 16 little-endian bytes.
pub(crate) fn from_bytes(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

pub(crate) fn integer_text(bits: u128, signed: bool) -> String {
    if signed { (bits as i128).to_string() } else { bits.to_string() }
}

/// A finite float: `significand` times two to the `exponent`.
struct Finite {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl FloatFormat {
    /// The bits of the stored significand and of the exponent.
    fn widths(self) -> (i32, i32) {
        match self {
            Self::Half => (10, 5),
            Self::Brain => (7, 8),
            Self::Single => (23, 8),
            Self::Double => (52, 11),
            Self::Extended => (64, 15),
            Self::Quadruple => (112, 15),
        }
    }

    /// The float's own bits, without the padding that follows a `long double`.
    pub(crate) fn read(self, inspector: &Inspector<'_>, place: &Place) -> Result<u128, Error> {
        let (stored, exponent_bits) = self.widths();
        place.bits(inspector, 0, (stored + exponent_bits + 1) as u64)
    }

    /// Takes a float apart, or gives the infinity or NaN that it is.
    fn decode(self, bits: u128) -> Result<Finite, f64> {
        let (stored, exponent_bits) = self.widths();
        // Only the x87 stores the bit before the point.
        let fraction_bits = stored - i32::from(self == Self::Extended);
        let negative = bits >> (stored + exponent_bits) & 1 == 1;
        let highest = (1 << exponent_bits) - 1;
        let biased = (bits >> stored) as i32 & highest;
        let fraction = bits & ((1 << fraction_bits) - 1);
        if biased == highest {
            let infinity = if negative { f64::NEG_INFINITY } else { f64::INFINITY };
            return Err(if fraction == 0 { infinity } else { f64::NAN });
        }
        let leading = match self {
            Self::Extended => bits & 1 << fraction_bits,
            _ => u128::from(biased != 0) << fraction_bits,
        };
        let exponent = biased.max(1) - highest / 2 - fraction_bits;
        Ok(Finite { negative, significand: leading | fraction, exponent })
    }

    /// The nearest double.
    pub(crate) fn value(self, bits: u128) -> f64 {
        match (self, self.decode(bits)) {
            (Self::Double, _) => f64::from_bits(bits as u64),
            (_, Err(special)) => special,
            (_, Ok(Finite { negative, significand, exponent })) => {
                // In two steps, since the whole power can be out of range when the result is not.
                let halves = [exponent / 2, exponent - exponent / 2].map(|half| 2f64.powi(half));
                let size = significand as f64 * halves[0] * halves[1];
                if negative { -size } else { size }
            }
        }
    }

    /// Text that reads back as the same float.
    pub(crate) fn text(self, bits: u128, language: Language) -> String {
        let text = match (self, self.decode(bits)) {
            (Self::Extended, Ok(finite)) => return finite.decimal(21),
            (Self::Quadruple, Ok(finite)) => return finite.decimal(36),
            (Self::Double, _) => format!("{:?}", self.value(bits)),
            _ => format!("{:?}", self.value(bits) as f32),
        };
        match text.strip_suffix(".0") {
            Some(whole) if language != Language::Rust => whole.to_owned(),
            _ => text,
        }
    }
}

impl Finite {
    /// All the decimal digits, and the power of ten of the last one.
    fn digits(&self) -> (String, i32) {
        const BASE: u128 = 1_000_000_000_000_000_000;
        let mut limbs = vec![self.significand % BASE, self.significand / BASE];
        // Halving is multiplying by five and moving the point.
        let factor: u128 = if self.exponent < 0 { 5 } else { 2 };
        let mut remaining = self.exponent.unsigned_abs();
        while remaining > 0 {
            let step = remaining.min(25);
            remaining -= step;
            let (multiplier, mut carry) = (factor.pow(step), 0);
            for limb in &mut limbs {
                let product = *limb * multiplier + carry;
                (*limb, carry) = (product % BASE, product / BASE);
            }
            limbs.extend((carry > 0).then_some(carry));
        }
        let digits: String = limbs.iter().rev().map(|limb| format!("{limb:018}")).collect();
        (digits.trim_start_matches('0').to_owned(), self.exponent.min(0))
    }

    fn decimal(&self, precision: usize) -> String {
        let sign = if self.negative { "-" } else { "" };
        if self.significand == 0 {
            return format!("{sign}0");
        }
        let (all, last_power) = self.digits();
        let (kept, dropped) = all.split_at(precision.min(all.len()));
        let rounded = kept.parse().unwrap_or(0u128) + u128::from(dropped >= "5");
        let rounded = rounded.to_string();
        let power = last_power + (dropped.len() + rounded.len()) as i32 - 1;
        let digits = rounded.trim_end_matches('0');
        let with_point = |whole: usize| match digits.split_at_checked(whole) {
            Some((before, after)) if !after.is_empty() => format!("{sign}{before}.{after}"),
            _ => format!("{sign}{digits:0<whole$}"),
        };
        match power {
            -4..0 => format!("{sign}0.{}{digits}", "0".repeat(-power as usize - 1)),
            0..21 => with_point(power as usize + 1),
            _ => format!("{}e{power}", with_point(1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_narrow_floats() {
        let text = |format: FloatFormat, bits| format.text(bits, Language::C);
        assert_eq!(text(FloatFormat::Extended, 0x4005_c800_0000_0000_0000), "100");
        assert_eq!(text(FloatFormat::Extended, 0xffff_8000_0000_0000_0000), "-inf");
        assert_eq!(text(FloatFormat::Extended, 1), "3.64519953188247460253e-4951");
        assert_eq!(text(FloatFormat::Quadruple, 0x3ffb << 112), "0.0625");
        assert_eq!(text(FloatFormat::Half, 0xc100), "-2.5");
        assert_eq!(text(FloatFormat::Single, 1), "1e-45");
    }
}
