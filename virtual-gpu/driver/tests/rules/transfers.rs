//! Copies of boxes, batches and arrays, words that streams wait for, and advice.

use std::ptr::null;

use proptest::prelude::*;
use uvmprof_virtual_abi::*;

use crate::rig::*;

const BYTE: Texel = Texel {
    format: 1,
    channels: 1,
};

fn array(width: u64, height: u64, depth: u64, flags: u32) -> Result<Handle> {
    let wanted = ArrayDescription {
        extent: Extent {
            width,
            height,
            depth,
        },
        texel: BYTE,
        flags,
    };
    ask!(|out| cuArray3DCreate_v2(out, Some(&wanted)))
}

#[test]
fn a_box_goes_through_an_array_to_exactly_its_place() {
    on_gpu(|_| {
        let (source, array) = (Vec::from_iter(0..216_u8), array(6, 6, 6, 0).unwrap());
        let cube = |bytes: *const u8, offset| Side {
            offset,
            height: 6,
            ..Side::host(bytes as Address).pitched(6)
        };
        let corner = || [0..4_u64, 0..4, 0..4];
        let check = |[from, via, to, [width, height, depth]]: [[u64; 3]; 4]| {
            let (extent, mut found) = (
                Extent {
                    width,
                    height,
                    depth,
                },
                vec![255; 216],
            );
            let inside = Side::array(array, via);
            for (destination, source) in [
                (inside, cube(source.as_ptr(), from)),
                (cube(found.as_mut_ptr(), to), inside),
            ] {
                ok!(cuMemcpy3D_v2(Some(&Memcpy3D {
                    source,
                    destination,
                    extent
                })));
            }
            let (mut expected, index) = (vec![255; 216], |[x, y, z]: [u64; 3]| x + 6 * y + 36 * z);
            for at in 0..width * height * depth {
                let step = index([at % width, at / width % height, at / width / height]);
                expected[(index(to) + step) as usize] = (index(from) + step) as u8;
            }
            prop_assert_eq!(found, expected);
            Ok(())
        };
        seeded(64).run(&[(); 4].map(|()| corner()), check).unwrap();
        assert_eq!(
            cu!(cuMemcpyHtoA_v2(array, 1, source.as_ptr() as Address, 6)),
            Err(Error::InvalidValue)
        );
    });
}

#[test]
fn arrays_have_only_the_documented_shapes_and_mipmaps_halve() {
    on_gpu(|_| {
        let (layered, cubemap) = (1, 4);
        for (width, height, depth, flags, valid) in [
            (8, 0, 0, 0, true),
            (8, 0, 3, 0, false),
            (8, 0, 3, layered, true),
            (8, 8, 6, cubemap, true),
            (8, 4, 6, cubemap, false),
            (8, 8, 12, cubemap, false),
            (8, 8, 12, cubemap | layered, true),
            (16385, 1, 1, 0, false),
            (0, 0, 0, 0, false),
        ] {
            assert_eq!(
                array(width, height, depth, flags).is_ok(),
                valid,
                "{width} {height} {depth} {flags}"
            );
        }
        let finest = ArrayDescription {
            extent: Extent {
                width: 9,
                height: 2,
                depth: 0,
            },
            texel: BYTE,
            flags: 0,
        };
        let mipmap = get!(|out| cuMipmappedArrayCreate(out, Some(&finest), 9));
        let level = |level| ask!(|out| cuMipmappedArrayGetLevel(out, mipmap, level));
        let third = get!(|out| cuArray3DGetDescriptor_v2(out, level(2).unwrap())).extent;
        assert_eq!(
            (
                third.width,
                third.height,
                third.depth,
                level(3).is_ok(),
                level(4).is_ok()
            ),
            (2, 1, 0, true, false)
        );
    });
}

#[test]
fn a_batch_reads_each_source_when_its_attributes_say() {
    on_gpu(|_| {
        let (stream, [flag, source, early, late]) =
            (independent_stream(), [(); 4].map(|()| Word::new()));
        let order = |source_order| CopyAttributes {
            source_order,
            location_hints: Default::default(),
            flags: 0,
        };
        let (to, from, sizes, attributes) = (
            [early.0, late.0],
            [source.0; 2],
            [8; 2],
            [order(2), order(1)],
        );
        let batch = |firsts: [usize; 2], stream| {
            cu!(cuMemcpyBatchAsync_v2(
                to.as_ptr(),
                from.as_ptr(),
                sizes.as_ptr(),
                2,
                attributes.as_ptr(),
                firsts.as_ptr(),
                2,
                stream
            ))
        };
        for refused in [
            batch([0, 1], Handle::NULL),
            batch([0, 0], stream),
            batch([0, 2], stream),
        ] {
            assert_eq!(refused, Err(Error::InvalidValue));
        }
        source.set(1);
        ok!(cuStreamWaitValue32_v2(stream, flag.0, 3, 0));
        batch([0, 1], stream).unwrap();
        source.set(2);
        ok!(cuStreamWriteValue32_v2(independent_stream(), flag.0, 4, 0));
        ok!(cuStreamSynchronize(stream));
        assert_eq!((early.get(), late.get()), (1, 2));
        assert_eq!(
            cu!(cuMemcpy3DBatchAsync_v2(0, null(), 0, stream)),
            Err(Error::InvalidValue)
        );
    });
}

#[test]
fn a_range_has_the_advice_that_all_its_pages_have() {
    on_gpu(|_| {
        let start = managed_memory(4 << 20);
        let page = |number: u64| start + number * 4096;
        ok!(cuMemAdvise(page(0), 3 * 4096, 3, 1));
        ok!(cuMemAdvise(page(2) + 1, 1, 3, -1));
        ok!(cuMemAdvise(page(0), 4 * 4096, 5, 0));
        ok!(cuMemAdvise(page(1), 4096, 5, -1));
        ok!(cuMemPrefetchAsync(page(1), 8192, 0, Handle::NULL));
        let ask = |attribute, first, pages: u64, count| {
            let mut values = vec![0; count];
            ok!(cuMemRangeGetAttribute(
                values.as_mut_ptr(),
                4 * count,
                attribute,
                page(first),
                pages * 4096
            ));
            values
        };
        assert_eq!(
            [(0, 2), (2, 1), (0, 3), (3, 1)].map(|(first, pages)| ask(2, first, pages, 1)[0]),
            [1, -1, -2, -2]
        );
        assert_eq!(
            (ask(3, 1, 1, 3), ask(3, 0, 2, 2)),
            (vec![-1, 0, -2], vec![0, -2])
        );
        assert_eq!(
            [ask(4, 1, 2, 1)[0], ask(4, 0, 2, 1)[0], ask(7, 1, 1, 1)[0]],
            [0, -2, 1]
        );
        assert_eq!(
            cu!(cuMemRangeGetAttribute(&mut 0, 4, 1, device_memory(8), 8)),
            Err(Error::InvalidValue)
        );
    });
}
