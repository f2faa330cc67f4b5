#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| jphast_tests::fuzzing::check_playback(data));
