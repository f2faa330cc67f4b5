//! Measures the RAM and the flash that a program uses.

/// This many words at the top of the stack are filled with [`STACK_PATTERN`], to find the stack's high-water mark.
const STACK_PATTERN_WORDS: usize = 1 << 14;
const STACK_PATTERN: u32 = 0xA5C3_A5C3;
/// The bytes just below the stack pointer that are not filled, because the filling code may use them.
const STACK_MARGIN_BYTES: usize = 256;

// The symbols of cortex-m-rt's linker script.
unsafe extern "C" {
    static _stack_start: u32;
    /// The start and the end of `.data` in RAM. It is the first section there.
    static __sdata: u8;
    static __edata: u8;
    /// The start of the initial values of `.data` in flash. They are the last section there.
    static __sidata: u8;
    /// The end of all statics.
    static __sheap: u8;
}

/// Calls `function`, and returns the peak size of the stack in bytes.
pub fn measure_stack_peak(function: impl FnOnce()) -> u64 {
    let stack_top = (&raw const _stack_start).cast_mut();
    let lowest_word = stack_top.wrapping_sub(STACK_PATTERN_WORDS);
    let stack_pointer = cortex_m::register::msp::read() as usize;
    let words = (0..STACK_PATTERN_WORDS).map(|index| lowest_word.wrapping_add(index));
    for word in words.clone().take_while(|word| word.addr() + STACK_MARGIN_BYTES < stack_pointer) {
        // SAFETY: `word` is in RAM below the stack pointer and far above the statics, and no interrupt is enabled.
        unsafe { word.write_volatile(STACK_PATTERN) };
    }
    function();
    // SAFETY: each word is in the stack's RAM.
    let used_words = words.skip_while(|word| unsafe { word.read_volatile() } == STACK_PATTERN);
    (size_of::<u32>() * used_words.count()) as u64
}

/// Returns the total size of the statics.
pub fn static_bytes() -> u64 {
    ((&raw const __sheap).addr() - (&raw const __sdata).addr()) as u64
}

/// Returns the size of the code, the constants and the initial values of the statics.
pub fn flash_bytes() -> u64 {
    let data_len = (&raw const __edata).addr() - (&raw const __sdata).addr();
    // Flash starts at address 0.
    ((&raw const __sidata).addr() + data_len) as u64
}
