//! Resource quantities, held in thousandths so that sums are exact.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Json;

/// Thousandths of each resource, by name.
pub type Resources = BTreeMap<String, i128>;

const DECIMAL: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];
const BINARY: [(&str, u32); 6] = [("Ki", 10), ("Mi", 20), ("Gi", 30), ("Ti", 40), ("Pi", 50), ("Ei", 60)];

/// Reads `500m`, `32Gi` or `1e3`, rounding up as Kubernetes does.
pub fn parse(text: &str) -> Option<i128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = 3 - i32::try_from(fraction.len()).ok()?;
    if let Some((_, bits)) = BINARY.iter().find(|(name, _)| *name == suffix) {
        digits = digits.checked_mul(1 << bits)?;
    } else if let Some((_, power)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        exponent += power;
    } else {
        exponent += i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?);
    }
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    let thousandths = if exponent < 0 { digits.div_ceil(scale) } else { digits.checked_mul(scale)? };
    // The headroom lets callers add up a whole cluster without overflow.
    (thousandths < 1 << 100).then_some(thousandths as i128)
}

/// Reads a map of quantities that the API server has already validated.
pub fn resources(list: &Value) -> Resources {
    list.entries().filter_map(|(name, amount)| Some((name.clone(), parse(amount.text())?))).collect()
}

pub fn format(resource: &str, thousandths: i128) -> String {
    if thousandths % 1000 != 0 {
        return format!("{thousandths}m");
    }
    let whole = thousandths / 1000;
    let in_bytes = resource == "memory" || resource.ends_with("storage");
    let unit = BINARY.iter().rev().find(|(_, bits)| in_bytes && whole != 0 && whole % (1 << bits) == 0);
    unit.map_or_else(|| whole.to_string(), |(name, bits)| format!("{}{name}", whole >> bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_agree() {
        assert_eq!(parse("1000m"), parse("1"));
        assert_eq!(parse("1.5Gi"), parse("1536Mi"));
        assert_eq!(parse("1e3"), parse("1k"));
        assert_eq!(parse("0.0001"), Some(1));
        assert_eq!(format("memory", parse("2048Mi").unwrap()), "2Gi");
        assert_eq!(format("cpu", 1500), "1500m");
    }

    #[test]
    fn refuses_what_is_no_quantity() {
        for text in ["", "Gi", "1GB", "1.2.3", "-1", "1e99", "1 Gi"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
