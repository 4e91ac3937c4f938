//! Fat binaries: choosing PTX, unpacking it, and the limits that machine code sets.

use std::ptr::null;

use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use proptest::prelude::*;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use uvmprof_virtual_abi::{Error, Handle, Result};

use crate::rig::*;

const PTX_ENTRY: u16 = 1;
const CUBIN_ENTRY: u16 = 2;
const PLAIN: u64 = 0;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn entry(kind: u16, architecture: u32, flags: u64, contents: &[u8]) -> Vec<u8> {
    let packed = match flags {
        LZ4 => lz4_flex::compress(contents),
        ZSTD => compress_to_vec(contents, CompressionLevel::Fastest),
        _ => contents.to_vec(),
    };
    let padded = packed.len().next_multiple_of(8);
    let packed_bytes = if flags == PLAIN { 0 } else { packed.len() };
    let header = [
        u64::from(kind) | 64 << 32,
        padded as u64,
        packed_bytes as u64,
        u64::from(architecture) << 32,
        0,
        flags,
        0,
        contents.len() as u64,
    ];
    let mut entry = [header.map(u64::to_le_bytes).concat(), packed].concat();
    entry.resize(64 + padded, 0);
    entry
}

fn fatbin(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    let header = [0x0010_0001_ba55_ed50, entries.len() as u64];
    [header.map(u64::to_le_bytes).concat(), entries].concat()
}

/// PTX whose `counter` starts as its architecture.
fn ptx_entry(architecture: u32, flags: u64) -> Vec<u8> {
    let text = PTX.replace("counter = 7", &format!("counter = {architecture}"));
    entry(PTX_ENTRY, architecture, flags, text.as_bytes())
}

/// Machine code in which `increase` takes this many registers.
fn cubin_entry(registers: u32) -> Vec<u8> {
    let mut elf = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    elf.add_symbol(Symbol {
        name: b"increase".into(),
        value: 0,
        size: 0,
        kind: SymbolKind::Text,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Absolute,
        flags: SymbolFlags::None,
    });
    let info = elf.add_section(Vec::new(), b".nv.info".into(), SectionKind::Other);
    let records = [0x0009_5f03, 0x0008_2f04, 1, registers];
    elf.append_section_data(info, &records.map(u32::to_le_bytes).concat(), 4);
    entry(CUBIN_ENTRY, 80, PLAIN, &elf.write().unwrap())
}

fn load<T>(image: &[T]) -> Result<Handle> {
    ask!(|out| cuModuleLoadData(out, image.as_ptr().cast()))
}

#[test]
fn the_newest_ptx_that_fits_is_chosen_however_it_is_packed() {
    on_gpu(|_| {
        for flags in [PLAIN, LZ4, ZSTD] {
            let image =
                fatbin(&[52, 75, 90, 60].map(|architecture| ptx_entry(architecture, flags)));
            assert_eq!(read_device(variable(load(&image).unwrap(), c"counter")), 75);
        }
    });
}

#[test]
fn a_newer_gpu_takes_newer_ptx() {
    passes(&[("UVMPROF_VIRTUAL_PROPERTIES", "major=9")], || {
        Gpu::start(0);
        let module = load(&fatbin(
            &[80, 90, 100].map(|newest| ptx_entry(newest, PLAIN)),
        ))
        .unwrap();
        assert_eq!(read_device(variable(module, c"counter")), 90);
    });
}

#[test]
fn a_linked_image_takes_ptx_from_its_units_and_registers_from_itself() {
    on_gpu(|_| {
        let other =
            ".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .u64 other = 3;";
        let units = [
            ptx_entry(80, LZ4),
            entry(PTX_ENTRY, 80, PLAIN, other.as_bytes()),
        ]
        .map(|unit| fatbin(&[unit]));
        let (whole, list) = (
            fatbin(&[cubin_entry(40)]),
            [units[0].as_ptr(), units[1].as_ptr(), null()],
        );
        let module = load(&[
            2 << 32 | 0x4662_43b1,
            whole.as_ptr() as u64,
            list.as_ptr() as u64,
        ])
        .unwrap();
        assert_eq!(
            [c"counter", c"other"].map(|name| read_device(variable(module, name))),
            [80, 3]
        );
        assert_eq!(
            get!(|out| cuFuncGetAttribute(out, 4, function(module, c"increase"))),
            40
        );
    });
}

fn increase_with(registers: u32) -> Handle {
    function(
        load(&fatbin(&[cubin_entry(registers), ptx_entry(80, PLAIN)])).unwrap(),
        c"increase",
    )
}

#[test]
fn a_block_must_fit_the_kernels_registers() {
    on_gpu(|_| {
        let word = Word::new();
        let launch = |registers, threads| {
            launch_grid(
                increase_with(registers),
                Handle::NULL,
                1,
                threads,
                [word.0, 1],
            )
        };
        assert_eq!([launch(64, 1024), launch(65, 896)], [Ok(()); 2]);
        assert_eq!(launch(65, 897), Err(Error::LaunchOutOfResources));
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), 1024 + 896);
    });
}

#[test]
fn a_cooperative_grid_must_be_resident() {
    on_gpu(|_| {
        let word = Word::new();
        let arguments = [word.0, 1];
        let launch = |registers, blocks| {
            let (function, arguments) = (increase_with(registers), pointers(&arguments));
            cu!(cuLaunchCooperativeKernel(
                function,
                blocks,
                1,
                1,
                256,
                1,
                1,
                0,
                Handle::NULL,
                arguments.as_ptr()
            ))
        };
        assert_eq!([launch(32, 64), launch(33, 48)], [Ok(()); 2]);
        assert_eq!(launch(33, 49), Err(Error::CooperativeLaunchTooLarge));
        ok!(cuCtxSynchronize());
        assert_eq!(word.get(), (64 + 48) * 256);
    });
}

#[test]
fn code_without_usable_ptx_stops_the_run() {
    stops(&[], "-gencode arch=compute_80,code=compute_80", || {
        Gpu::start(0);
        let _ = load(&fatbin(&[cubin_entry(8), ptx_entry(90, PLAIN)]));
    });
}

#[test]
fn damage_never_crashes_the_loader() {
    on_gpu(|_| {
        assert_eq!(load(b"not PTX\0"), Err(Error::InvalidPtx));
        // The outer header is left whole, because it alone says how much may be read. So is the
        // first entry, because an image without PTX stops the run.
        let first = ptx_entry(52, PLAIN);
        let intact = 16 + first.len();
        let images =
            [LZ4, ZSTD].map(|flags| fatbin(&[first.clone(), cubin_entry(8), ptx_entry(80, flags)]));
        let check = |(image, at, byte): (usize, prop::sample::Index, u8)| {
            let mut image = images[image].clone();
            let at = intact + at.index(image.len() - intact);
            image[at] = byte;
            let outcome = load(&image).and_then(|module| cu!(cuModuleUnload(module)));
            prop_assert!(matches!(
                outcome,
                Ok(()) | Err(Error::InvalidKernelImage | Error::InvalidPtx)
            ));
            Ok(())
        };
        seeded(256)
            .run(
                &(0..2_usize, any::<prop::sample::Index>(), any::<u8>()),
                check,
            )
            .unwrap();
    });
}
