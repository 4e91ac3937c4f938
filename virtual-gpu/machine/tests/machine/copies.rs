//! Asynchronous copies, and the pages that accesses log.

use crate::rig::{BASE, Rig, SEAM, pages};

const SHARED: &str = ".shared .align 16 .b8 tile[12288]; .shared .b64 arrived;";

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
            .run(&format!("{code};"))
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
