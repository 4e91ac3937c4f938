//! Reads from the source how the program refers to an allocation. What is unclear is left out.

use uvmprof_trace::{Expressions, Frame};

/// How far a helper's head and its `return` may lie from its allocating call.
const MAX_HELPER_LINES: usize = 12;

/// The lines around a frame's.
pub struct Source {
    lines: Vec<String>,
    own: usize,
}

impl Source {
    pub fn of(frame: &Frame) -> Option<Self> {
        let (file, line) = frame.source.as_ref()?;
        let bytes = std::fs::metadata(file)
            .ok()?
            .is_file()
            .then(|| std::fs::read(file))?
            .ok()?;
        Self::at(
            &String::from_utf8_lossy(&bytes),
            line.checked_sub(1)? as usize,
        )
    }

    fn at(text: &str, index: usize) -> Option<Self> {
        let own = index.min(MAX_HELPER_LINES);
        let lines = text
            .lines()
            .skip(index - own)
            .take(own + 1 + MAX_HELPER_LINES);
        let lines = Vec::from_iter(lines.map(String::from));
        (own < lines.len()).then_some(Self { lines, own })
    }

    pub fn line(&self) -> &str {
        &self.lines[self.own]
    }

    /// Whether the function goes on to return the variable itself, perhaps through a cast.
    fn returns(&self, variable: &str) -> bool {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let is_inside =
            |line: &&String| line.trim().is_empty() || indent(line) >= indent(self.line()).max(1);
        let rest = self.lines[self.own + 1..].iter().take_while(is_inside);
        let mut values = [&self.lines[self.own]]
            .into_iter()
            .chain(rest)
            .filter_map(|it| it.split_once("return ")?.1.split_once(';'));
        values.any(|(value, _)| {
            value
                .trim_end_matches([')', ' '])
                .rsplit([' ', '(', ')'])
                .next()
                == Some(variable)
        })
    }

    /// `bytes` in the terms of a caller, whose line calls this function and keeps the result in `variable`.
    fn for_caller(&self, bytes: &str, call: &str, variable: &str) -> Option<String> {
        let name = words(call.split(['(', '<']).next()?).last()?;
        let head = self.lines[..=self.own]
            .iter()
            .rposition(|it| it.contains(&format!("{name}(")))?;
        let parameters = arguments(self.lines[head].split_once(&format!("{name}("))?.1)?;
        let given = arguments(call.split_once('(')?.1)?;
        let (preamble, body) = (
            self.lines[head.saturating_sub(1)..=head].concat(),
            self.lines[head..=self.own].concat(),
        );
        let mut text = String::new();
        for piece in bytes.split_inclusive(|it| !is_word(it)) {
            let word = piece.trim_end_matches(|it| !is_word(it));
            let is_declared = |forms: &[&str], text: &str| {
                forms.iter().any(|it| text.contains(&it.replace('_', word)))
            };
            match parameters
                .iter()
                .position(|it| words(it).last() == Some(word))
            {
                _ if word.is_empty() => {}
                Some(index) if given.get(index)?.chars().all(is_word) => text += given[index],
                Some(index) => text += &format!("({})", given[index]),
                None if is_declared(&["class _>", "typename _>"], &preamble) => {
                    text += &format!("*{variable}")
                }
                None if is_declared(&[" _ ="], body.split_once('{')?.1) => return None,
                None => text += word,
            }
            text += &piece[word.len()..];
        }
        Some(text)
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| !is_word(it)).filter(|it| !it.is_empty())
}

/// Of a call whose opening bracket has been passed. `None` unless it closes on this line.
fn arguments(text: &str) -> Option<Vec<&str>> {
    let (mut all, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, letter) in text.char_indices() {
        match letter {
            ',' | ')' if depth == 0 => {
                all.push(text[std::mem::replace(&mut start, at + 1)..at].trim());
                if letter == ')' {
                    return Some(all);
                }
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The argument of a call for managed memory that gives its size, unless that has effects.
fn size_argument(line: &str, index: usize) -> Option<String> {
    let call = line.split_once("llocManaged")?.1.split_once('(')?.1;
    let size = *arguments(call)?.get(index)?;
    (!["++", "--", "=", "/*", "\""]
        .iter()
        .any(|it| size.contains(it)))
    .then(|| size.into())
}

/// Follows a pointer that helpers return up to the variable that keeps it.
pub fn in_cpp(frames: impl Iterator<Item = Option<Source>>) -> Option<Expressions> {
    let mut returned: Option<(Source, Option<String>)> = None;
    for (frame, source) in (0..).zip(frames) {
        let source = source?;
        let line = source.line();
        if let Some(variable) = container(line) {
            let address = match line.contains("thrust::") {
                true => format!("thrust::raw_pointer_cast({variable}.data())"),
                false => format!("{variable}.data()"),
            };
            let bytes = Some(format!("{variable}.size() * sizeof(*{address})"));
            return Some(Expressions {
                variable,
                address,
                bytes,
                frame,
            });
        }
        let (variable, bytes) = match &returned {
            None => (
                receiving_variable(line).or_else(|| heap_variable(line))?,
                size_argument(line, 1),
            ),
            Some(_) if line.contains("return ") => {
                returned = Some((source, None));
                continue;
            }
            Some((helper, bytes)) => {
                let (variable, call) = assignment(line)?;
                (
                    variable.into(),
                    bytes
                        .as_ref()
                        .and_then(|it| helper.for_caller(it, call, variable)),
                )
            }
        };
        if !source.returns(&variable) {
            return Some(Expressions {
                address: variable.clone(),
                variable,
                bytes,
                frame,
            });
        }
        returned = Some((source, bytes));
    }
    None
}

/// If a line of C++ assigns to a variable of this name.
pub fn of_variable(line: &str, name: &str) -> Option<Expressions> {
    let mut targets = line
        .split(" = ")
        .filter_map(|it| it.rsplit(|it| !is_word(it)).next());
    (line.contains(';') && targets.any(|it| it == name)).then(|| Expressions {
        variable: name.into(),
        address: name.into(),
        bytes: None,
        frame: 0,
    })
}

/// What receives the result of the line's one call of the C library's allocator, or of `new`.
fn heap_variable(line: &str) -> Option<String> {
    let is_allocator = |it: &str| {
        [
            "malloc",
            "calloc",
            "realloc",
            "aligned_alloc",
            "memalign",
            "new",
        ]
        .contains(&it)
    };
    let (variable, _) = assignment(line)?;
    (words(line).filter(|it| is_allocator(it)).count() == 1).then(|| variable.into())
}

/// The variable and the value of a line of C++ that has one plain assignment.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (target, value) = line.split_once(" = ")?;
    let variable = target.rsplit([' ', '*', '&', '\t']).next()?;
    let is_plain = |it: char| is_word(it) || ".->[]".contains(it);
    (!variable.is_empty() && variable.chars().all(is_plain) && !value.contains(" = "))
        .then_some((variable, value))
}

/// The vector that a line declares or resizes.
fn container(line: &str) -> Option<String> {
    let (head, _) = line.split_once(['(', '{'])?;
    let name = match head.rsplit_once('.') {
        Some((name, "resize" | "assign")) => name,
        _ => {
            head.rsplit_once('>')
                .filter(|(ty, _)| ty.contains("vector<"))?
                .1
        }
    };
    let name = name.trim();
    (!name.is_empty() && name.chars().all(is_word)).then(|| name.into())
}

pub fn in_python(line: &str) -> Option<Expressions> {
    let variable = assigned_variable(line)?;
    let (address, bytes) = if line.contains("llocManaged(") {
        (format!("int({variable})"), size_argument(line, 0))
    } else if line.contains("c_void_p(") {
        (format!("{variable}.value"), None)
    } else {
        (
            format!("{variable}.__cuda_array_interface__[\"data\"][0]"),
            Some(format!("{variable}.nbytes")),
        )
    };
    Some(Expressions {
        variable,
        address,
        bytes,
        frame: 0,
    })
}

/// The first argument of the line's one allocating call, without casts or `&`.
pub fn receiving_variable(line: &str) -> Option<String> {
    const CALLS: [&str; 6] = [
        "posix_memalign",
        "cudaMalloc",
        "cudaHostAlloc",
        "cudaHostRegister",
        "cuMemAlloc",
        "cuMemHost",
    ];
    let calls: Vec<_> = CALLS
        .iter()
        .flat_map(|call| line.match_indices(call))
        .filter(|(start, _)| {
            let after_name =
                line[*start..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            after_name.trim_start().starts_with(['(', '<'])
        })
        .collect();
    let [(start, _)] = calls[..] else { return None };
    let argument = line[start..].split_once('(')?.1.split_once(',')?.0;
    // What follows the last `&`, or else the last cast.
    let name = match argument.rsplit_once('&') {
        Some((_, name)) => name,
        None => argument.rsplit(['*', '(']).next()?,
    };
    let name = name.trim_matches(|c: char| c.is_whitespace() || "()".contains(c));
    let plain = |c: char| c.is_alphanumeric() || "_.->[]:+ ".contains(c);
    (!name.is_empty() && name.chars().all(plain)).then(|| name.to_owned())
}

/// What a line of Python assigns to. Of cuda-python's `status, pointer = …`, the last.
pub fn assigned_variable(line: &str) -> Option<String> {
    let (targets, value) = line.split_once('=')?;
    let name = targets.split(':').next()?.rsplit(',').next()?.trim();
    let name = name
        .strip_suffix(')')
        .filter(|_| targets.trim_start().starts_with('('))
        .unwrap_or(name);
    let is_plain = |c: char| c.is_alphanumeric() || "_.[]\"'".contains(c);
    let is_assignment =
        !value.starts_with('=') && targets.matches('(').count() == targets.matches(')').count();
    (is_assignment && !["", "_"].contains(&name) && name.chars().all(is_plain)).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_is_read_from_the_call_or_left_out() {
        for (line, expected) in [
            ("CHECK(cudaMallocManaged(&a_new, nx * ny));", Some("a_new")),
            (
                "cudaMalloc((void **)&plan[i].data, n);",
                Some("plan[i].data"),
            ),
            (
                "cudaMalloc(reinterpret_cast<void**>(&(s->p)), n);",
                Some("s->p"),
            ),
            ("cudaHostRegister((void *)buffer, n, 0);", Some("buffer")),
            ("cudaMallocHost(flags + gpu, 4);", Some("flags + gpu")),
            ("cudaMalloc(&a, 4); cudaMalloc(&b, 4);", None),
            ("cudaHostAlloc(&p, 4, cudaHostAllocPortable);", Some("p")),
            ("cudaMalloc(", None),
            ("thrust::device_vector<int> v(n, 0);", None),
        ] {
            assert_eq!(receiving_variable(line).as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn the_variable_is_what_the_line_assigns_to() {
        for (line, expected) in [
            ("grid = cupy.zeros(n, dtype=float)", Some("grid")),
            ("    self.parts[gpu] = lib.make(n)", Some("self.parts[gpu]")),
            ("err, halo = driver.cuMemAllocManaged(n, 1)", Some("halo")),
            ("(err, halo) = driver.cuMemAlloc(n)", Some("halo")),
            ("größe: int = make(n)", Some("größe")),
            ("run(a, size=4)", None),
            ("if make(n) == 0:", None),
            ("total += make(n)", None),
            ("return make(n)", None),
        ] {
            assert_eq!(assigned_variable(line).as_deref(), expected, "{line}");
        }
    }

    /// The lines that have `@` are the frames, innermost first.
    fn found(text: &str) -> Option<(String, Option<String>)> {
        let marked = text
            .lines()
            .enumerate()
            .filter(|(_, line)| line.ends_with('@'));
        let text = text.replace('@', "");
        in_cpp(marked.map(|(index, _)| Source::at(&text, index))).map(|it| (it.address, it.bytes))
    }

    #[test]
    fn the_expressions_are_those_of_the_code_that_keeps_the_pointer() {
        let helper = "static float *field(size_t n) {\n  void *p;\n  cudaMallocManaged(&p, n * 4);@\n  return (float *)p;\n}\n";
        let generic = "template <class T>\nT *make(int count) {\n  T *p;\n  cudaMallocManaged(&p, count * sizeof(T));@\n  return p;\n}\n";
        let local = "int *f(int n) {\n  int *p, all = n * 4;\n  cudaMallocManaged(&p, all);@\n  return p;\n}\n";
        for (text, address, bytes) in [
            (
                "  CHECK(cudaMallocManaged(&a, f(x, y) * 4, flags));@".into(),
                "a",
                Some("f(x, y) * 4"),
            ),
            ("  cudaMallocManaged(&a, n++);@".into(), "a", None),
            ("  cudaMallocManaged(&a,@\n n);".into(), "a", None),
            (
                "  cudaMallocManaged(&a, n);@\n  return sum(b, a[0]);".into(),
                "a",
                Some("n"),
            ),
            (
                format!("{helper}  float *energy = field(w + h);@"),
                "energy",
                Some("(w + h) * 4"),
            ),
            (
                format!("{generic}  mesh.x = make<double>(N);@"),
                "mesh.x",
                Some("N * sizeof(*mesh.x)"),
            ),
            (format!("{local}  int *q = f(3);@"), "q", None),
            (
                format!("{generic}  std::vector<int, Managed<int>> v(N);@"),
                "v.data()",
                Some("v.size() * sizeof(*v.data())"),
            ),
        ] as [(String, _, _); 8]
        {
            assert_eq!(
                found(&text),
                Some((address.into(), bytes.map(String::from))),
                "{text}"
            );
        }
        assert_eq!(found(&format!("{helper}  use(field(4));@")), None);
        assert_eq!(found(helper), None);
        let script = in_python("err, halo = driver.cuMemAllocManaged(n * 4, 1)").unwrap();
        assert_eq!(
            (&*script.address, script.bytes.as_deref()),
            ("int(halo)", Some("n * 4"))
        );
    }
}
