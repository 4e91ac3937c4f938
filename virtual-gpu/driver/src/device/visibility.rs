//! `CUDA_VISIBLE_DEVICES`.

use super::properties::uuid_in_hex;

/// The slots, of `count`, that `list` makes visible, in the order of their ordinals.
///
/// As on hardware, the list ends at its first invalid entry, and a repeat hides every GPU.
pub fn visible_gpus(count: u8, list: Option<&str>) -> Vec<u8> {
    let Some(list) = list else {
        return (0..count).collect();
    };
    let mut visible = Vec::new();
    for slot in list
        .split(',')
        .map_while(|entry| slot_named(count, entry.trim()))
    {
        if visible.contains(&slot) {
            return Vec::new();
        }
        visible.push(slot);
    }
    visible
}

/// An entry is a slot's number, or enough of a UUID to match only one GPU.
fn slot_named(count: u8, entry: &str) -> Option<u8> {
    let Some(prefix) = entry.strip_prefix("GPU-") else {
        return entry.parse().ok().filter(|&slot| slot < count);
    };
    let prefix = prefix.replace('-', "").to_ascii_lowercase();
    let mut matches = (0..count).filter(|&slot| uuid_in_hex(slot).starts_with(&prefix));
    matches.next().filter(|_| matches.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_select_and_order_gpus() {
        assert_eq!(visible_gpus(3, None), [0, 1, 2]);
        for (list, expected) in [
            ("3,1", &[3, 1][..]),
            ("", &[]),
            ("0,2,-1,1", &[0, 2]),
            ("1, 4,0", &[1]),
            ("1,0,1", &[]),
            ("GPU-02766972-7475-616c-2d75-766d70726f66,0", &[2, 0]),
            ("GPU-03,GPU-01", &[3, 1]),
            ("GPU-0", &[]),
        ] {
            assert_eq!(visible_gpus(4, Some(list)), expected, "{list}");
        }
    }
}
