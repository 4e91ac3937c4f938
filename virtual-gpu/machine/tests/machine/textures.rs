//! Texture fetches and surfaces, over texels that are their own numbers.

use uvmprof_virtual_machine::{AddressMode, Channel, Fault, Level, Texture};

use crate::rig::{BASE, Rig, pages};

const TEXELS: usize = 8192;

/// Four by two floats in each slice, with rows 8 apart: 0 1 2 3, then 8 9 10 11, and so on.
fn rig(change: impl FnOnce(&mut Texture)) -> Rig {
    let mut rig = Rig::new(1);
    rig.write_words(TEXELS, (0..256).map(|n| (n as f32).to_bits()));
    let mut texture = Texture {
        levels: vec![Level {
            address: BASE + TEXELS as u64,
            size: [4, 2, 1],
            pitch: 32,
        }],
        layers: 0,
        channels: 1,
        channel: Channel::Float(32),
        linear_memory: false,
        normalized_reads: false,
        normalized_coordinates: false,
        linear_filter: false,
        linear_mipmap_filter: false,
        level_bias: 0.0,
        level_clamp: [0.0, 9.0],
        address_modes: [AddressMode::Clamp; 3],
        border: [(-5_f32).to_bits(); 4],
    };
    change(&mut texture);
    rig.texture = Some(texture);
    rig
}

/// `form` is the instruction's name and, after a space, all that follows its handle.
fn fetch(rig: &Rig, form: &str) -> Vec<u32> {
    let (name, operands) = form.split_once(' ').unwrap();
    let body = format!(
        "mov.u64 d, 1; {name} {{r0, r1, r2, r3}}, [d, {operands}; st.v4.u32 [base], {{r0, r1, r2, r3}};"
    );
    assert!(rig.run(&body).pages.read.is_empty());
    rig.words(0, 4)
}

fn repeating(texture: &mut Texture, mode: AddressMode) {
    (texture.normalized_coordinates, texture.address_modes) = (true, [mode; 3]);
}

fn mipmapped(texture: &mut Texture) {
    let address = texture.levels[0].address + 400;
    texture.levels.push(Level {
        address,
        size: [2, 1, 1],
        pitch: 32,
    });
    (texture.normalized_coordinates, texture.linear_mipmap_filter) = (true, true);
}

#[test]
fn fetches_address_and_filter() {
    type Change = fn(&mut Texture);
    let cases: [(Change, &str, f32); 17] = [
        (|_| {}, "tex.2d.v4.f32.f32 {2.9, 1.1}]", 10.0),
        (|_| {}, "tex.2d.v4.f32.f32 {77.0, -3.0}]", 3.0),
        (|_| {}, "tex.2d.v4.f32.f32 {0.5, 0.5}], {2, 1}", 10.0),
        (
            |t| t.address_modes[0] = AddressMode::Border,
            "tex.2d.v4.f32.f32 {4.0, 0.0}]",
            -5.0,
        ),
        (
            |t| t.address_modes[0] = AddressMode::Wrap,
            "tex.1d.v4.f32.f32 {5.0}]",
            3.0,
        ),
        (
            |t| repeating(t, AddressMode::Wrap),
            "tex.2d.v4.f32.f32 {1.3, -0.25}]",
            9.0,
        ),
        (
            |t| repeating(t, AddressMode::Mirror),
            "tex.2d.v4.f32.f32 {1.3, -0.25}]",
            2.0,
        ),
        (
            |t| t.linear_filter = true,
            "tex.2d.v4.f32.f32 {1.75, 1.0}]",
            5.25,
        ),
        // The weight 0.3 is rounded to 77/256.
        (
            |t| t.linear_filter = true,
            "tex.1d.v4.f32.f32 {0.8}]",
            77.0 / 256.0,
        ),
        (|t| t.linear_memory = true, "tex.1d.v4.f32.s32 {3}]", 3.0),
        (|t| t.linear_memory = true, "tex.1d.v4.f32.s32 {4}]", 0.0),
        (
            |t| (t.linear_filter, t.levels[0].size[2]) = (true, 2),
            "tex.3d.v4.f32.f32 {1.5, 0.5, 1.0, 0.0}]",
            9.0,
        ),
        (|t| t.layers = 3, "tex.a2d.v4.f32.s32 {2, 1, 1, 0}]", 41.0),
        // Face 1 is -x, where s is z and t is -y; face 2 is +y, where s is x and t is z.
        (
            |t| t.layers = 6,
            "tex.cube.v4.f32.f32 {-2.0, -0.5, 1.5, 0.0}]",
            27.0,
        ),
        (
            |t| t.layers = 6,
            "tex.cube.v4.f32.f32 {-0.5, 2.0, -1.5, 0.0}]",
            33.0,
        ),
        (mipmapped, "tex.level.2d.v4.f32.f32 {0.1, 0.1}], 0.25", 25.0),
        (
            mipmapped,
            "tex.grad.2d.v4.f32.f32 {0.6, 0.1}], {0.5, 0.0}, {0.0, 0.1}",
            101.0,
        ),
    ];
    for (change, form, expected) in cases {
        assert_eq!(
            f32::from_bits(fetch(&rig(change), form)[0]),
            expected,
            "{form}"
        );
    }
}

#[test]
fn a_gather_goes_counter_clockwise_from_the_lower_left() {
    let gathered = fetch(&rig(|_| {}), "tld4.r.2d.v4.f32.f32 {2.0, 1.0}]");
    assert_eq!(gathered, [9.0, 10.0, 2.0, 1.0].map(f32::to_bits));
}

#[test]
fn channels_are_extended_or_normalised() {
    let read = |channel, normalized_reads, ty| {
        let rig =
            rig(|t| (t.channels, t.channel, t.normalized_reads) = (4, channel, normalized_reads));
        rig.write(TEXELS, &[0x00, 0x33, 0x80, 0xFF, 0x00, 0x3C, 0x00, 0xC0]);
        fetch(&rig, &format!("tex.1d.v4.{ty}.s32 {{0}}]"))
    };
    assert_eq!(
        read(Channel::Signed(8), false, "s32"),
        [0, 51, -128, -1].map(i32::cast_unsigned)
    );
    assert_eq!(
        read(Channel::Unsigned(8), true, "f32"),
        [0.0, 0.2, 128.0 / 255.0, 1.0].map(f32::to_bits)
    );
    assert_eq!(read(Channel::Signed(8), true, "f32")[2], (-1_f32).to_bits());
    assert_eq!(
        read(Channel::Float(16), false, "f32")[2..],
        [1.0, -2.0].map(f32::to_bits)
    );
}

#[test]
fn surfaces_count_bytes_and_mind_their_edges() {
    let rig = rig(|_| {});
    let log = rig.run(
        "mov.u64 d, 1; sust.b.2d.b32.trap [d, {12, 1}], {40}; sured.b.add.2d.u32.trap [d, {12, 1}], 2;
        sust.b.2d.b32.zero [d, {16, 1}], {7};
        suld.b.2d.b32.clamp {r0}, [d, {400, 9}]; suld.b.2d.b32.zero {r1}, [d, {-4, 1}];
        suq.width.b32 r2, [d]; txq.height.b32 r3, [d]; st.v4.u32 [base], {r0, r1, r2, r3};",
    ).pages;
    assert_eq!(rig.words(0, 4), [42, 0, 4, 2]);
    assert_eq!(rig.words(TEXELS + 44, 2), [42, 12_f32.to_bits()]);
    assert_eq!([pages(&log.indirect), pages(&log.written)], [[2], [0]]);
    let outside = rig.fault("mov.u64 d, 1; suld.b.2d.b32.trap {r0}, [d, {0, 2}];");
    assert!(matches!(outside, Fault::IllegalAddress(_)));
}
