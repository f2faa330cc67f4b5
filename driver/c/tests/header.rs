//! Checks that the committed header is the one that cbindgen generates. Set `JPHAST_WRITE_HEADER` to update it.

const HEADER_PATH: &str = "include/jphast.h";

#[test]
fn header_matches_source() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate().unwrap();
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    if std::env::var_os("JPHAST_WRITE_HEADER").is_some() {
        std::fs::write(HEADER_PATH, &generated).unwrap();
    }
    let committed = std::fs::read(HEADER_PATH).unwrap();
    assert!(committed == generated, "{HEADER_PATH} is out of date; run this test with JPHAST_WRITE_HEADER=1");
}
