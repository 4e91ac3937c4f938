//! The linker.

use std::ptr::{null, null_mut};

use uvmprof_virtual_abi::{Error, Handle, Out, Result};

use crate::rig::*;

const CUBIN_INPUT: u32 = 0;
const PTX_INPUT: u32 = 1;
const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

fn create(options: &[u32]) -> Result<Handle> {
    ask!(|out| cuLinkCreate_v2(
        options.len() as u32,
        options.as_ptr().cast_mut(),
        null_mut(),
        out
    ))
}

fn add(link: Handle, kind: u32, text: &str, options: &[u32]) -> Result {
    let (text, count) = (format!("{HEADER}{text}\0"), options.len() as u32);
    cu!(cuLinkAddData_v2(
        link,
        kind,
        text.as_ptr(),
        text.len(),
        c"unit".into(),
        count,
        options.as_ptr().cast_mut(),
        null_mut()
    ))
}

fn complete(link: Handle) -> Result<*const u8> {
    let mut cubin = null();
    cu!(cuLinkComplete(link, Out::new(&mut cubin), Out::null())).map(|()| cubin)
}

#[test]
fn a_link_needs_each_name_defined_once() {
    on_gpu(|_| {
        let link = create(&[]).unwrap();
        add(
            link,
            PTX_INPUT,
            ".extern .func f(); .visible .global .u64 v = 5; .entry k() { call f; ret; }",
            &[],
        )
        .unwrap();
        assert_eq!(complete(link), Err(Error::Unknown));
        add(link, PTX_INPUT, ".visible .func f() { ret; }", &[]).unwrap();
        let cubin = complete(link).unwrap();
        assert_eq!(
            read_device(variable(
                get!(|out| cuModuleLoadData(out, cubin.cast())),
                c"v"
            )),
            5
        );
        add(link, PTX_INPUT, ".visible .func f() { ret; }", &[]).unwrap();
        assert_eq!(complete(link), Err(Error::Unknown));
    });
}

#[test]
fn wrong_inputs_options_and_handles_are_refused() {
    on_gpu(|_| {
        let (fallback_strategy, info_log) = (10, 3);
        assert_eq!(create(&[fallback_strategy]), Err(Error::InvalidValue));
        let link = create(&[info_log]).unwrap();
        assert_eq!(
            add(link, PTX_INPUT, "", &[info_log]),
            Err(Error::InvalidValue)
        );
        assert_eq!(add(link, PTX_INPUT, "not PTX", &[]), Err(Error::InvalidPtx));
        assert_eq!(
            add(link, CUBIN_INPUT, "", &[]),
            Err(Error::InvalidKernelImage)
        );
        assert_eq!(add(link, 9, "", &[]), Err(Error::InvalidValue));
        ok!(cuLinkDestroy(link));
        assert_eq!(complete(link), Err(Error::InvalidResourceHandle));
        ok!(cuCtxSetCurrent(Handle::NULL));
        assert_eq!(create(&[]), Err(Error::DeviceUninitialized));
    });
}
