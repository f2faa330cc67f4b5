//! Counts instructions under QEMU's `-icount shift=0`, with which each instruction takes one nanosecond.

use core::arch::asm;
use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;

/// SysTick has 24 bits.
const TICK_MASK: u32 = 0xFF_FFFF;
/// The field PARTNO of the register CPUID.
const CORTEX_M55_PART_NUMBER: u32 = 0xD22;
const MPS3_AN547_CLOCK_MHZ: u32 = 32;
const MPS2_AN386_CLOCK_MHZ: u32 = 25;

/// An instruction counter with a resolution of one SysTick period: 40 instructions on the Cortex-M4's board, and 31.25
/// on the Cortex-M55's.
pub struct InstructionCounter {
    /// Four periods are an integer number of nanoseconds on both boards.
    instructions_per_4_ticks: u32,
    last_value: u32,
    tick_count: u64,
}

impl InstructionCounter {
    /// Takes the core peripherals, and starts SysTick.
    pub fn start() -> Self {
        let mut peripherals = cortex_m::Peripherals::take().unwrap();
        let part_number = peripherals.CPUID.base.read() >> 4 & 0xFFF;
        let clock_mhz = if part_number == CORTEX_M55_PART_NUMBER { MPS3_AN547_CLOCK_MHZ } else { MPS2_AN386_CLOCK_MHZ };
        peripherals.SYST.set_clock_source(SystClkSource::Core);
        peripherals.SYST.set_reload(TICK_MASK);
        peripherals.SYST.clear_current();
        peripherals.SYST.enable_counter();
        let mut counter = Self { instructions_per_4_ticks: 4000 / clock_mhz, last_value: 0, tick_count: 0 };
        counter.check_calibration();
        counter
    }

    /// Panics unless a loop of known length is counted correctly, so that no wrong figure is reported.
    fn check_calibration(&mut self) {
        const LOOP_INSTRUCTIONS: u32 = 200_000;
        let start = self.read();
        // SAFETY: the loop changes only its register and the flags.
        unsafe { asm!("2: subs {0}, #2", "bne 2b", inout(reg) LOOP_INSTRUCTIONS => _, options(nostack)) };
        assert!((self.read() - start).abs_diff(LOOP_INSTRUCTIONS.into()) < 200);
    }

    /// Returns the instructions since [`Self::start`]. Calls must be less than 500 million instructions apart.
    pub fn read(&mut self) -> u64 {
        let value = SYST::get_current();
        self.tick_count += u64::from(self.last_value.wrapping_sub(value) & TICK_MASK);
        self.last_value = value;
        self.tick_count * u64::from(self.instructions_per_4_ticks) / 4
    }
}
