//! Asynchronous copies, and the pages that accesses log.

use uvmprof_virtual_machine::{TensorDimension, TensorMap};

use crate::rig::{BASE, Rig, SEAM, pages};

const SHARED: &str = ".shared .align 1024 .b8 tile[12288]; .shared .b64 arrived;";

#[test]
fn accesses_log_their_pages() {
    let cases: [(&str, &[u64], &[u64]); 9] = [
        (
            "setp.lt.u32 p, t, 3; mad.wide.u32 d, t, 8192, base; @p st.u32 [d], t",
            &[],
            &[0, 2, 4],
        ),
        ("ld.global.nc.u32 r, [own+4032]", &[0, 1], &[]),
        ("red.add.u32 [base+4096], 0", &[1], &[1]),
        (
            "prefetch.global.L2 [base]; cp.async.bulk.prefetch.L2.global [base], 64",
            &[],
            &[],
        ),
        (
            "st.shared.u32 [tile], t; cvta.shared.u64 d, tile; ld.u32 r, [d]",
            &[],
            &[],
        ),
        (
            "cp.async.cg.shared.global [tile], [base+4096], 16; cp.async.wait_all",
            &[1],
            &[],
        ),
        ("cp.async.ca.shared.global [tile], [base], 8, 0", &[], &[]),
        (
            "cp.async.bulk.global.shared::cta.bulk_group [base+4080], [tile], 4128",
            &[],
            &[0, 1, 2],
        ),
        (
            "mov.u32 r, 0; cp.async.bulk.global.shared::cta.bulk_group [base], [tile], r",
            &[],
            &[],
        ),
    ];
    for (code, read, written) in cases {
        let log = Rig::new(32)
            .declaring(SHARED)
            // A load whose value is not used is dropped.
            .run(&format!("{code}; st.shared.u32 [tile], r;"))
            .pages;
        assert_eq!(
            [pages(&log.read), pages(&log.written)],
            [read, written],
            "{code}"
        );
    }
}

#[test]
fn a_short_copy_is_padded_with_zeros() {
    let rig = Rig::new(3).declaring(SHARED);
    rig.write_words(64, [0x0403_0201]);
    rig.run(
        "mov.u32 r1, tile; mad.lo.u32 r1, t, 4, r1; mul.lo.u32 r2, t, 2;
        cp.async.ca.shared.global [r1], [base+64], 4, r2;
        cp.async.commit_group; cp.async.wait_group 0;
        ld.shared.u32 r, [r1]; st.u32 [own], r;",
    );
    assert_eq!(rig.words(0, 3), [0, 0x0201, 0x0403_0201]);
}

#[test]
fn bulk_copies_span_regions_and_signal_their_barrier() {
    let rig = Rig::new(64).declaring(SHARED);
    let source = (SEAM - BASE) as usize - 4112;
    rig.write_words(source, 0..2048);
    rig.write_words(0x3000, [100; 2048]);
    // The first warp has to wait for the last thread.
    let log = rig.run(&format!(
        "setp.eq.u32 p, t, 63; @p mbarrier.init.shared.b64 [arrived], 1; bar.sync 0;
        @p mbarrier.arrive.expect_tx.shared.b64 _, [arrived], 8192;
        @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [base+{source}], 8192, [arrived];
        wait: mbarrier.try_wait.parity.shared.b64 q, [arrived], 0; @!q bra wait;
        setp.eq.u32 p, t, 0; fence.proxy.async;
        @p cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [base+0x3000], [tile], 8192;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
    )).pages;
    assert_eq!(rig.words(0x3000, 2048), Vec::from_iter(100..2148));
    assert_eq!(pages(&log.read), [3, 4, 126, 127, 128]);
    assert_eq!(pages(&log.written), [3, 4]);
}

#[test]
fn a_cluster_shares_copies_and_stores() {
    let mut rig = Rig::new(1).declaring(SHARED);
    (rig.grid, rig.cluster) = ([3, 1, 1], Some([3, 1, 1]));
    rig.write_words(64, [1000]);
    // Block 2 copies for all three, and each sends its rank to the next.
    rig.run(
        "mov.u32 r1, %cluster_ctarank; mbarrier.init.shared.b64 [arrived], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [arrived], 20;
        fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;
        setp.eq.u32 p, r1, 2; mov.b16 h, 7;
        @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [tile], [base+64], 16, [arrived], h;
        add.u32 r2, r1, 1; rem.u32 r2, r2, 3;
        mapa.shared::cluster.u32 r3, tile, r2; mapa.shared::cluster.u32 r4, arrived, r2;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [r3+16], r1, [r4];
        wait: mbarrier.try_wait.parity.shared.b64 q, [arrived], 0; @!q bra wait;
        ld.shared.u32 r5, [tile]; ld.shared.u32 r6, [tile+16]; add.u32 r, r5, r6;
        mad.wide.u32 d, r1, 4, base; st.u32 [d], r;",
    );
    assert_eq!(rig.words(0, 3), [1002, 1000, 1001]);
}

/// A map at offset 0 of 10 × 6 words, each its own 100y + x, whose row y is page y + 1.
fn tensor(box_size: [u32; 2], step: u32, swizzle: u8) -> Rig {
    let dimension = |size, box_size, step| TensorDimension {
        size,
        stride: 4096,
        box_size,
        step,
    };
    let mut map = TensorMap {
        address: BASE + 4096,
        data_type: 2,
        swizzle,
        fills_nan: false,
        dimensions: vec![
            dimension(10, box_size[0], 1),
            dimension(6, box_size[1], step),
        ],
    };
    let rig = Rig::new(1).declaring(SHARED);
    rig.write(0, &map.encode().unwrap());
    map.dimensions[1].stride += 8;
    assert_eq!(map.encode(), None);
    (0..6).for_each(|y| rig.write_words(4096 * (y as usize + 1), 100 * y..100 * y + 10));
    rig
}

/// Loads the box at `corner`, which must bring exactly `bytes`, and copies those to offset 128.
fn load_box(corner: &str, bytes: u32) -> String {
    format!(
        "mbarrier.init.shared.b64 [arrived], 1; mbarrier.arrive.expect_tx.shared.b64 _, [arrived], {bytes};
        cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [tile], [base, {{{corner}}}], [arrived];
        mbarrier.test_wait.parity.shared.b64 p, [arrived], 0; @!p trap;
        cp.async.bulk.global.shared::cta.bulk_group [base+128], [tile], {bytes};"
    )
}

#[test]
fn a_box_is_cut_at_the_edges_of_its_tensor() {
    let rig = tensor([4, 5], 2, 0);
    let add = "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.tile.bulk_group [base, {8, 0}], [tile];";
    let log = rig.run(&(load_box("8, -1", 48) + add)).pages;
    assert_eq!(
        rig.words(128, 12),
        [0, 0, 0, 0, 108, 109, 0, 0, 308, 309, 0, 0]
    );
    assert_eq!(rig.words(3 * 4096 + 28, 4), [207, 316, 318, 0]);
    assert_eq!(pages(&log.indirect), [0, 1, 2, 3, 4, 5]);
    assert!(log.read.is_empty());
}

#[test]
fn a_swizzled_box_swaps_pieces_in_every_other_128_bytes() {
    let rig = tensor([8, 6], 1, 1);
    rig.run(&load_box("0, 0", 192));
    let firsts: Vec<_> = rig.words(128, 48).into_iter().step_by(4).collect();
    assert_eq!(
        firsts,
        [0, 4, 100, 104, 200, 204, 300, 304, 404, 400, 504, 500]
    );
}
