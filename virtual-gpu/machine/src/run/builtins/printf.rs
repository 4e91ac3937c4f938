//! Device `printf`.

use fish_printf::{Arg, printf_c_locale};

use super::Thread;
use crate::Fault;

/// Wider fields are cut to this, so that a wild `%*d` cannot take all memory.
const MAX_FIELD: i32 = 1 << 16;

/// The packed arguments of a `printf`.
struct Arguments {
    next: u64,
    taken: u64,
}

impl Thread<'_, '_, '_> {
    fn argument(&mut self, arguments: &mut Arguments, width: u32) -> Result<u64, Fault> {
        let address = arguments
            .next
            .checked_next_multiple_of(width.into())
            .unwrap_or(0);
        arguments.next = address.wrapping_add(width.into());
        arguments.taken += 1;
        self.context.peek(self.lane, address, width)
    }

    /// Returns the number of arguments taken, or -1 without a format, as CUDA does.
    pub(super) fn printf(&mut self, format: u64, values: u64) -> Result<u64, Fault> {
        if format == 0 {
            return Ok(u64::MAX);
        }
        let format = self.string(format)?;
        let mut arguments = Arguments {
            next: values,
            taken: 0,
        };
        let mut output = String::new();
        let mut rest = format.as_str();
        while let Some((literal, after)) = rest.split_once('%') {
            output.push_str(literal);
            let tail = after.trim_start_matches(|c| "-+ #0123456789.*hlzjt".contains(c));
            let mut tail_chars = tail.chars();
            let options = &after[..after.len() - tail.len()];
            let field = self.field(options, tail_chars.next(), &mut arguments)?;
            rest = tail_chars.as_str();
            output += &field.unwrap_or_else(|| format!("%{}", &after[..after.len() - rest.len()]));
        }
        output.push_str(rest);
        (self.context.grid.launch.print)(output.as_bytes());
        Ok(arguments.taken)
    }

    /// Formats one conversion; `None` if it is not a valid one.
    fn field(
        &mut self,
        options: &str,
        conversion: Option<char>,
        arguments: &mut Arguments,
    ) -> Result<Option<String>, Fault> {
        let layout = options.trim_end_matches(char::is_alphabetic);
        let bits: u8 = match &options[layout.len()..] {
            "" => 32,
            "h" => 16,
            "hh" => 8,
            _ => 64,
        };
        let mut values = Vec::new();
        for _ in layout.matches('*') {
            let size = (self.argument(arguments, 4)? as i32).clamp(-MAX_FIELD, MAX_FIELD);
            values.push(Arg::SInt(size.into(), 32));
        }
        let (width, spare) = (if bits == 64 { 8 } else { 4 }, 64 - bits);
        let Some(mut conversion) = conversion else {
            return Ok(None);
        };
        values.push(match conversion {
            '%' => return Ok(Some("%".to_owned())),
            'd' | 'i' => Arg::SInt(
                (self.argument(arguments, width)? << spare) as i64 >> spare,
                bits,
            ),
            'u' | 'o' | 'x' | 'X' => Arg::UInt(self.argument(arguments, width)? << spare >> spare),
            'c' => Arg::UInt(self.argument(arguments, 4)? & 0xFF),
            'a' | 'A' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
                Arg::Float(f64::from_bits(self.argument(arguments, 8)?))
            }
            's' => {
                let address = self.argument(arguments, 8)?;
                Arg::String(self.string(address)?)
            }
            'p' => {
                conversion = 's';
                Arg::String(match self.argument(arguments, 8)? {
                    0 => "(nil)".to_owned(),
                    address => format!("{address:#x}"),
                })
            }
            _ => return Ok(None),
        });
        let mut field = String::new();
        let format = format!("%{layout}{conversion}");
        Ok(printf_c_locale(&mut field, format.as_str(), &mut values)
            .ok()
            .map(|_| field))
    }
}
