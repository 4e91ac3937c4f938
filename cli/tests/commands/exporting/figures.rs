//! Figures, read back as XML.

use roxmltree::Document;
use uvmprof_analysis::{Filter, View};
use uvmprof_report::figure::Figure;
use uvmprof_report::printable;
use uvmprof_trace::Page;

use super::*;

const VERMILION: &str = "#D55E00";

fn svg(bench: &Bench, arguments: &str) -> String {
    bench.run(&format!("uvmprof export {arguments}")).stdout
}

fn texts(svg: &str) -> Vec<String> {
    let document = Document::parse(svg).unwrap();
    let texts = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    texts
        .map(|node| node.text().unwrap().trim().to_owned())
        .collect()
}

/// The top and height of each box of one colour, but for that in the legend.
fn boxes(svg: &str, colour: &str) -> Vec<[u32; 2]> {
    let document = Document::parse(svg).unwrap();
    let boxes = document
        .descendants()
        .filter(|node| node.has_tag_name("rect") && node.attribute("fill") == Some(colour));
    let numbers = |node: roxmltree::Node| {
        ["y", "height"].map(|it| node.attribute(it).unwrap().parse().unwrap())
    };
    boxes.skip(1).map(numbers).collect()
}

#[test]
fn every_figure_says_where_its_numbers_are_from() {
    let (bench, mut builder) = (bench(), timed(6));
    save(&bench, "real", &builder);
    builder.process().virtual_gpus = true;
    save(&bench, "virtual", &builder);
    for figure in Figure::ALL {
        let (name, page) = (
            figure.name(),
            if figure.takes_page() {
                "--page 0x100000"
            } else {
                ""
            },
        );
        let words =
            |trace| texts(&svg(&bench, &format!("{trace} --figure {name} {page}"))).join(" ");
        let source = if name == "policies" {
            "Modelled"
        } else {
            "measured"
        };
        assert_mentions(&words("real"), &[source]);
        assert!(!words("real").contains("virtual"), "{name}");
        assert_mentions(&words("virtual"), &["virtual"]);
    }
}

#[test]
fn figures_have_the_numbers_of_the_trace() {
    let bench = bench();
    save(&bench, "short", &timed(2));
    save(&bench, "long", &timed(3));
    let words = |arguments| texts(&svg(&bench, arguments)).join(" | ");
    assert!(words("long --figure matrix").ends_with("gpu1 | 2 | 1 | 1 | 2"));
    assert_mentions(&words("long --figure degrees"), &["66.7% (2) | 33.3% (1)"]);
    // Kernels take 100, 125, 150, 175, 200 and 100 µs; the last two are `reduce`.
    let bars = words("short long --figure kernel-bars");
    assert_mentions(&bars, &["short | long", "550 µs | 550 µs | none | 300 µs"]);
    assert_mentions(
        &words("long --figure kernel-violins"),
        &["138 µs, n=4 | 150 µs, n=2"],
    );
}

#[test]
fn one_shared_page_in_gigabytes_shows_in_its_place() {
    let (bench, mut builder) = (bench(), Builder::new(2));
    let pages = 1 << 20;
    builder.allocate("field", Memory::Device, 0, pages * 4096);
    for gpu in [0, 1] {
        let epoch = builder.launch(GpuId(gpu as u32), "k", &[pages / 4], &[]);
        epoch
            .writes
            .insert_run(Page(gpu * pages / 2)..=Page((gpu + 1) * pages / 2 - 1));
    }
    save(&bench, "trace", &builder);
    let map = svg(&bench, "trace --figure map-sharing");
    let (private, shared) = (boxes(&map, "#000000"), boxes(&map, VERMILION));
    // The first is gpu0's, down to the shared page: a quarter of the map.
    let [top, height] = private[0];
    assert_eq!(height, 270);
    assert_eq!(shared, [[top + height, 4]; 2], "one for each epoch");
}

#[test]
fn names_stay_text_in_files_and_pages() {
    let (bench, builder) = (bench(), named());
    save(&bench, "trace", &builder);
    let trace = builder.build();
    let view = View::new(&trace, Filter::default()).unwrap();
    for figure in ["kernel-bars", "range-violins", "classes", "map-gpu"] {
        let drawing = Figure::named(figure).unwrap().draw(&[("run", &view)], None);
        let inline = drawing.unwrap().inline_svg();
        assert!(
            inline.contains("currentColor") && inline.contains("var(--series-"),
            "{figure}"
        );
        assert!(
            ["#000000", "white", " id=", "</script"]
                .iter()
                .all(|it| !inline.contains(it)),
            "{figure}"
        );
        for labels in
            [inline, svg(&bench, &format!("trace --figure {figure}"))].map(|it| texts(&it))
        {
            for name in NAMES.map(printable) {
                assert!(
                    labels.iter().any(|it| it.starts_with(&name)),
                    "no {name} in {labels:?}"
                );
            }
        }
    }
}

#[test]
fn a_png_needs_no_fonts_and_spells_letters_that_none_has() {
    let bench = bench();
    fs::write(
        bench.path("fonts.conf"),
        "<fontconfig><dir>/nonexistent</dir></fontconfig>",
    )
    .unwrap();
    let png = |name: &str| {
        let mut builder = Builder::new(1);
        builder.launch(GpuId(0), name, &[], &[]);
        save(&bench, "trace", &builder);
        let mut export = bench.command("uvmprof export trace --figure kernel-bars --format png");
        let output = export
            .env("FONTCONFIG_FILE", bench.path("fonts.conf"))
            .output()
            .unwrap();
        (output.stdout, String::from_utf8(output.stderr).unwrap())
    };
    let [lacking, spelled, other] = ["Я表", r"Я\u{8868}", r"Ж\u{8868}"].map(png);
    assert_eq!(
        (&lacking.0[1..4], &lacking.0[16..20]),
        (&b"PNG"[..], &2160_u32.to_be_bytes()[..])
    );
    assert_mentions(&lacking.1, &["no font here has the letters \"表\""]);
    assert_eq!(spelled.1, "");
    assert!(lacking.0 == spelled.0 && spelled.0 != other.0);
}

#[test]
fn several_programs_give_one_chart_with_its_data() {
    let bench = bench();
    save(&bench, "shared.uvmprof", &timed(2));
    save(&bench, "private.uvmprof", &named());
    let export = "uvmprof export shared.uvmprof private.uvmprof --figure";
    for (figure, rows) in [
        (
            "degrees",
            [
                "shared,pages,\"2 GPUs, read-only\",1,33.3",
                "private,pages,\"1 GPU, read-only\",8,100",
            ],
        ),
        (
            "classes",
            [
                "shared,pages,\"varied, varied\",3,100",
                "private,pages,\"private, read-only\",8,100",
            ],
        ),
        (
            "policies",
            ["shared,faults,on-touch,", "private,stall_ns,ideal,"],
        ),
    ] {
        bench.run(&format!("{export} {figure} -o chart.pdf"));
        assert!(
            fs::read(bench.path("chart.pdf"))
                .unwrap()
                .starts_with(b"%PDF")
        );
        assert_mentions(
            &fs::read_to_string(bench.path("chart.data.csv")).unwrap(),
            &rows,
        );
        let words = texts(&bench.run(&format!("{export} {figure}")).stdout).join(" | ");
        assert_mentions(&words, &["shared |", "private |", "partly on virtual GPUs"]);
    }
}

#[test]
fn a_small_access_shows_beside_large_ones_and_a_serial_program_never_contends() {
    let (bench, mut builder) = (bench(), Builder::new(3));
    builder.allocate("field", Memory::Managed, 0, 1 << 30);
    for launch in 0..2001 {
        let (gpu, last) = if launch == 1000 {
            (2, 0)
        } else {
            (launch % 2, 1023)
        };
        builder
            .launch(GpuId(gpu), "k", &[], &[])
            .reads
            .insert_run(Page(0)..=Page(last));
    }
    save(&bench, "trace", &builder);
    let legend = texts(&svg(&bench, "trace --figure map-gpu")).join(" | ");
    assert_mentions(&legend, &["gpu0 | gpu1 | gpu2", "epoch"]);
    assert!(!legend.contains("several"), "{legend}");
}
