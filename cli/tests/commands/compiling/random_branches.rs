//! Random kernels in which loads stand far from the branches that use their values.
//!
//! Hard ones include the two cases in which the pass guesses wrong: an `__ldg` whose value is never
//! used, and a loop whose counter the back end removes.

use fastrand::Rng;

const PAGES: usize = 64;
const MAX_DEPTH: u32 = 3;

/// Launches each kernel with every value of the four flags that steer it.
pub fn program(seed: u64, kernels: usize, is_hard: bool) -> String {
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        statements: 0,
        is_hard,
    };
    let names: Vec<_> = (0..kernels).map(|index| format!("k{index}")).collect();
    let mut text = String::new();
    for name in &names {
        let body = writer.block(vec!["one".into()], 0);
        text += &format!(
            "__global__ void {name}(int *in, const int *__restrict__ fixed, int *out, int flags, int one) {{ {body} }}\n"
        );
    }
    let (names, words) = (names.join(", "), PAGES * 1024);
    text + &format!(
        "int main() {{
           int *p;
           cudaMallocManaged(&p, 3 * {words} * sizeof(int));
           for (auto kernel : {{{names}}})
             for (int flags = 0; flags < 16; flags++) kernel<<<1, 1>>>(p, p + {words}, p + 2 * {words}, flags, 1);
           return cudaDeviceSynchronize();
         }}"
    )
}

struct Writer {
    random: Rng,
    statements: usize,
    is_hard: bool,
}

impl Writer {
    fn block(&mut self, mut values: Vec<String>, depth: u32) -> String {
        let length = self.random.usize(2..6);
        (0..length)
            .map(|_| self.statement(&mut values, depth))
            .collect()
    }

    fn statement(&mut self, values: &mut Vec<String>, depth: u32) -> String {
        self.statements += 1;
        let (id, at) = (self.statements, self.statements % PAGES * 1024);
        let recent = values.len().saturating_sub(4)..values.len();
        let [value, other] = [(); 2].map(|()| values[self.random.usize(recent.clone())].clone());
        let flag = format!("flags & {}", 1 << self.random.u32(..4));
        let kind = self.random.u32(..if depth < MAX_DEPTH { 22 } else { 15 });
        let is_hard = self.is_hard;
        let mut inner = || self.block(values.clone(), depth + 1);
        let statement = match kind {
            0..=3 => format!("int x{id} = in[{at}];"),
            4 => format!("int x{id} = fixed[{at}];"),
            5 if is_hard => format!("int x{id} = __ldg(in + {at});"),
            5 => format!("int x{id} = __ldg(in + {at}); out[{at}] = x{id};"),
            6 => format!("int x{id} = in[{at} + ({value} & 1)];"),
            7 => {
                format!("int2 v{id} = *(int2 *)(in + {at}); int x{id} = v{id}.x, y{id} = v{id}.y;")
            }
            8 => format!("int x{id} = {value} * {other};"),
            9..=12 => format!("out[{at}] = {value};"),
            13 => format!("if ({flag}) return;"),
            14 => "__syncthreads();".into(),
            15..=17 => format!("if ({flag}) {{ {} }}", inner()),
            18..=19 => format!("if ({flag}) {{ {} }} else {{ {} }}", inner(), inner()),
            20 if is_hard => format!("for (int i = 0; i < ({flag}) * one; i++) {{ {} }}", inner()),
            _ => format!(
                "for (int i = 0; i < ({flag}) * one; i++) {{ {} out[i] += {value} ^ i; }}",
                inner()
            ),
        };
        values.extend((kind <= 8).then(|| format!("x{id}")));
        values.extend((kind == 7).then(|| format!("y{id}")));
        statement
    }
}
