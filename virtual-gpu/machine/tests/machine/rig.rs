//! A small device, and kernels made from a few lines of PTX.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs};

use uvmprof_virtual_machine::{
    Device, Fault, Heap, Launch, Memory, Outcome, PAGE_BYTES, Program, Query, Region, Texture,
};

/// The start of memory, which each kernel finds in `base`.
pub const BASE: u64 = 1 << 32;
/// Memory is mapped in two regions, which meet here.
pub const SEAM: u64 = BASE + (1 << 19);
pub const HEAP: u64 = BASE + (1 << 20);
pub const HEAP_BYTES: u64 = 1 << 16;
const POOL: u64 = HEAP + HEAP_BYTES;
const VARIABLES: u64 = POOL + (1 << 16);
pub const END: u64 = VARIABLES + (1 << 16);
/// A kernel that runs more instructions than this is cancelled, so that no test can hang.
const BUDGET: u64 = 1_000_000;

const HEADER: &str = ".version 8.5\n.target sm_90a\n.address_size 64\n";
/// `t` is `%tid.x`, and `own` the address of that thread's 32-bit word.
const PROLOGUE: &str = "
    .reg .pred p, q, p<4>; .reg .b16 h, h<4>; .reg .b32 t, r, r<40>; .reg .b64 base, own, d, d<24>;
    ld.param.u64 base, [memory]; mov.u32 t, %tid.x; mad.wide.u32 own, t, 4, base;";

pub struct Rig {
    words: Vec<Cell<u128>>,
    heap: Heap,
    pool: Heap,
    cancel: AtomicBool,
    pub printed: Mutex<String>,
    /// Its handle is 1.
    pub texture: Option<Texture>,
    /// What stands before the kernel.
    pub declarations: String,
    pub grid: [u32; 3],
    pub threads: u32,
    pub cluster: Option<[u32; 3]>,
}

// SAFETY: while a grid runs, only it touches the cells, and through pointers.
unsafe impl Sync for Rig {}

impl Memory for Rig {
    fn region(&self, address: u64) -> Option<Region> {
        let range = [BASE..SEAM, SEAM..END]
            .into_iter()
            .find(|each| each.contains(&address))?;
        let host = self.words[(range.start - BASE) as usize / 16..].as_ptr();
        // SAFETY: the cells outlive every run, and hold the whole range.
        Some(unsafe { Region::new(range, host.cast_mut().cast(), None) })
    }
}

impl Device for Rig {
    fn heap(&self) -> Option<&Heap> {
        Some(&self.heap)
    }

    fn launch_pool(&self) -> Option<&Heap> {
        Some(&self.pool)
    }

    fn texture(&self, handle: u64) -> Option<Texture> {
        self.texture.clone().filter(|_| handle == 1)
    }

    fn query(&self, query: Query) -> Option<u64> {
        (query == Query::Ordinal).then_some(3)
    }

    fn progress(&self, _: u64, instructions: u64) {
        self.cancel.store(instructions > BUDGET, Relaxed);
    }
}

/// Fails unless the oldest toolkit's ptxas takes `text`.
pub fn assemble(text: &str) {
    let toolkits = env::var_os("UVMPROF_TEST_TOOLKITS");
    let toolkits =
        toolkits.expect("these tests need CUDA toolkits; run them with `cargo xtask test`");
    let ptxas = env::split_paths(&toolkits)
        .next()
        .unwrap()
        .join("bin/ptxas");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("test.ptx"), text).unwrap();
    let mut command = Command::new(ptxas);
    let output = command
        .args(["-arch=sm_90a", "-c", "-O0", "test.ptx"])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}{text}",
        String::from_utf8_lossy(&output.stderr)
    );
}

impl Rig {
    /// One block of `threads`, over zeroed memory.
    pub fn new(threads: u32) -> Self {
        Self {
            words: vec![Cell::new(0); (END - BASE) as usize / 16],
            heap: Heap::new(HEAP..POOL),
            pool: Heap::new(POOL..VARIABLES),
            cancel: AtomicBool::new(false),
            printed: Mutex::default(),
            texture: None,
            declarations: String::new(),
            grid: [1; 3],
            threads,
            cluster: None,
        }
    }

    pub fn declaring(mut self, declarations: &str) -> Self {
        self.declarations += declarations;
        self
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        for (at, &byte) in (offset..).zip(bytes) {
            let mut word = self.words[at / 16].get().to_le_bytes();
            word[at % 16] = byte;
            self.words[at / 16].set(u128::from_le_bytes(word));
        }
    }

    pub fn write_words(&self, offset: usize, words: impl IntoIterator<Item = u32>) {
        self.write(
            offset,
            &words
                .into_iter()
                .flat_map(u32::to_le_bytes)
                .collect::<Vec<_>>(),
        );
    }

    /// The number in up to eight bytes.
    pub fn read(&self, offset: usize, bytes: usize) -> u64 {
        let byte = |at: usize| self.words[at / 16].get().to_le_bytes()[at % 16];
        (offset..offset + bytes).rfold(0, |value, at| value << 8 | u64::from(byte(at)))
    }

    pub fn words(&self, offset: usize, count: usize) -> Vec<u32> {
        (0..count)
            .map(|index| self.read(offset + 4 * index, 4) as u32)
            .collect()
    }

    pub fn text(&self, body: &str) -> String {
        let declarations = &self.declarations;
        format!("{HEADER}{declarations}\n.entry test(.param .u64 memory) {{{PROLOGUE}\n{body}\n}}")
    }

    #[track_caller]
    pub fn run(&self, body: &str) -> Outcome {
        assemble(&self.text(body));
        self.attempt(body).unwrap()
    }

    #[track_caller]
    pub fn fault(&self, body: &str) -> Fault {
        assemble(&self.text(body));
        self.attempt(body).unwrap_err()
    }

    /// Runs without asking ptxas.
    pub fn attempt(&self, body: &str) -> Result<Outcome, Fault> {
        let program = Program::link(&[&self.text(body)]).unwrap();
        let addresses: Vec<_> = (VARIABLES..)
            .step_by(256)
            .take(program.variables().len())
            .collect();
        for (variable, address) in addresses.iter().enumerate() {
            self.write(
                (address - BASE) as usize,
                &program.initial_bytes(variable, &addresses),
            );
        }
        self.cancel.store(false, Relaxed);
        let launch = Launch {
            kernel: program.kernels().len() - 1,
            grid: self.grid,
            block: [self.threads, 1, 1],
            dynamic_shared_bytes: 0,
            parameters: &BASE.to_le_bytes(),
            variable_addresses: &addresses,
            sm_ids: &[0, 2],
            sm_id_limit: 4,
            clock: &|| 0,
            grid_id: 1,
            cooperative_workspace: None,
            cancel: &self.cancel,
            print: &|text| *self.printed.lock().unwrap() += &String::from_utf8_lossy(text),
            log_pages: true,
            interleaves_warps: false,
        };
        program
            .execute(&launch, self.cluster, self)
            .map_err(|error| error.fault)
    }
}

/// Logged pages, counted from [`BASE`].
pub fn pages(logged: &BTreeSet<u64>) -> Vec<u64> {
    logged.iter().map(|page| page - BASE / PAGE_BYTES).collect()
}

/// Lines of `case => expected`, without blank ones and comments.
pub fn table(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().map(str::trim);
    (lines.filter(|line| !line.is_empty() && !line.starts_with("//")))
        .map(|line| line.split_once(" => ").expect(line))
}
