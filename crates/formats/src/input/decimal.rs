//! Decimal numbers as exact integers. A float cannot hold a date in nanoseconds.

/// `text` times `10^shift`, rounded. Takes a sign, a fraction and an exponent.
pub(crate) fn scaled(text: &str, shift: i32) -> Option<i128> {
    short_scaled(text, shift).or_else(|| any_scaled(text, shift))
}

/// Most numbers have no sign and no exponent, need no rounding, and fit in 64 bits.
fn short_scaled(text: &str, shift: i32) -> Option<i128> {
    let point = text.bytes().position(|byte| byte == b'.').unwrap_or(text.len());
    let (whole, fraction) = (&text[..point], text.get(point + 1..).unwrap_or_default());
    let zeros = u32::try_from(shift).ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    let append = |value: u64, byte: u8| {
        value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    };
    let digits = fraction.bytes().try_fold(whole.bytes().try_fold(0, append)?, append)?;
    digits.checked_mul(10u64.checked_pow(zeros)?).filter(|_| point > 0).map(i128::from)
}

fn any_scaled(text: &str, shift: i32) -> Option<i128> {
    let negative = text.starts_with('-');
    let digits = &text.as_bytes()[usize::from(negative)..];
    let (mut value, mut shift, mut in_fraction, mut any) = (0i128, shift, false, false);
    for (index, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' if value < 10i128.pow(36) => {
                value = value * 10 + i128::from(byte - b'0');
                shift -= i32::from(in_fraction);
                any = true;
            }
            b'0'..=b'9' if in_fraction => {}
            b'.' if !in_fraction => in_fraction = true,
            b'e' | b'E' => {
                let exponent: i16 = text[usize::from(negative) + index + 1..].parse().ok()?;
                shift += i32::from(exponent);
                break;
            }
            _ => return None,
        }
    }
    let value = match 10i128.checked_pow(shift.unsigned_abs()) {
        factor if shift >= 0 => value.checked_mul(factor?)?,
        Some(divisor) => (value + divisor / 2) / divisor,
        None => 0,
    };
    any.then_some(if negative { -value } else { value })
}

/// Shows `.0 / 10^.1` exactly, with no trailing zeros.
pub(crate) struct Decimal(pub i64, pub u8);

impl std::fmt::Display for Decimal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (size, unit) = (self.0.unsigned_abs(), 10u64.pow(self.1.into()));
        write!(out, "{}{}", if self.0 < 0 { "-" } else { "" }, size / unit)?;
        let (mut fraction, mut width) = (size % unit, usize::from(self.1));
        if fraction == 0 {
            return Ok(());
        }
        while fraction % 10 == 0 {
            (fraction, width) = (fraction / 10, width - 1);
        }
        write!(out, ".{fraction:0width$}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_exactly() {
        assert_eq!(scaled("1798199702076182.401", 3), Some(1_798_199_702_076_182_401));
        assert_eq!(scaled("-1.5e-3", 6), Some(-1500));
        assert_eq!(scaled("0.0015", 3), Some(2));
        assert_eq!(scaled("1e-900", 0), Some(0));
        for text in ["", "-", ".", "e3", "1e", "1e900", "1.2.3", "1,5", "0x10"] {
            assert_eq!(scaled(text, 0), None, "{text}");
        }
    }

    #[test]
    fn the_short_way_agrees_with_the_long_one() {
        let parts = ["", "0", "7", ".", "-", "e", "050", "18446744073", "709551615"];
        let mut taken = 0;
        for choice in 0..parts.len().pow(4) {
            let text: String = (0..4).map(|n| parts[choice / parts.len().pow(n) % 9]).collect();
            for shift in [-1, 0, 3, 9] {
                assert_eq!(scaled(&text, shift), any_scaled(&text, shift), "{text} by {shift}");
                taken += usize::from(short_scaled(&text, shift).is_some());
            }
        }
        assert!(taken > 1000, "the short way took only {taken}");
    }

    #[test]
    fn shows_exactly() {
        let shown = [Decimal(-50, 3), Decimal(12_000, 3), Decimal(7, 0)].map(|d| d.to_string());
        assert_eq!(shown, ["-0.05", "12", "7"]);
    }
}
