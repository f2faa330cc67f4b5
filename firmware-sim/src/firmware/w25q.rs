//! The driver for SPI NOR flash with the W25Q command set, as an embedded-storage [`NorFlash`].
//!
//! A chip silently ignores a command if it is busy, is write-protected or lacks the opcode. So the driver checks the
//! status register around each command. It has no timer: a timeout is a number of status reads, each of which takes a
//! known minimum time at the highest SPI clock, 133 MHz.

use super::store::{PAGE_LEN, StoreError};
use embedded_hal::spi::{Operation, SpiDevice};
use embedded_storage::nor_flash::{ErrorType, NorFlash, ReadNorFlash, check_erase, check_read, check_write};

/// The opcodes and status bits of SPI NOR flash, as in Winbond's W25Q series.
#[expect(missing_docs)]
pub mod nor {
    pub const WRITE_DISABLE: u8 = 0x04;
    pub const READ_STATUS: u8 = 0x05;
    pub const WRITE_ENABLE: u8 = 0x06;
    pub const READ_JEDEC_ID: u8 = 0x9F;
    pub const PROGRAM_3_BYTE: u8 = 0x02;
    pub const READ_3_BYTE: u8 = 0x03;
    pub const ERASE_SECTOR_3_BYTE: u8 = 0x20;
    pub const ERASE_BLOCK_3_BYTE: u8 = 0xD8;
    /// Only chips larger than 16 MiB support the opcodes with a 4-byte address.
    pub const PROGRAM_4_BYTE: u8 = 0x12;
    pub const READ_4_BYTE: u8 = 0x13;
    pub const ERASE_SECTOR_4_BYTE: u8 = 0x21;
    pub const ERASE_BLOCK_4_BYTE: u8 = 0xDC;

    /// The sizes in bytes of the two units of erasure.
    pub const SECTOR_LEN: u32 = 4 << 10;
    pub const BLOCK_LEN: u32 = 64 << 10;

    /// Status bit 0: a program or erase operation is in progress.
    pub const BUSY: u8 = 1;
    /// Status bit 1: the write-enable latch.
    pub const WEL: u8 = 2;
    /// The base-2 logarithm of the size in bytes that a 3-byte address covers.
    pub const MAX_3_BYTE_SIZE_LOG2: u32 = 24;
}

/// A timeout, as `poll_count` transactions that each read the status register `reads_per_poll` times.
#[derive(Clone, Copy)]
struct Timeout {
    poll_count: u32,
    reads_per_poll: usize,
}

/// At least 15 ms. A page program (tPP) takes up to 3 ms.
const PROGRAM_TIMEOUT: Timeout = Timeout { poll_count: 1 << 17, reads_per_poll: 1 };
/// At least 4 s. A block erase (tBE2) takes up to 2 s.
const ERASE_TIMEOUT: Timeout = Timeout { poll_count: 1 << 18, reads_per_poll: PAGE_LEN };
/// Each attempt takes 24 clocks, so these last at least 23 ms. The write inhibit after power-up (tPUW) is 5 to 10 ms.
const MAX_WRITE_ENABLE_ATTEMPTS: u32 = 1 << 17;

/// Returns the base-2 logarithm of the size in bytes of the chip with `jedec_id`. Add your chip if it encodes its
/// capacity differently.
fn decode_size_log2(jedec_id: [u8; 3]) -> Option<u32> {
    match jedec_id {
        // No chip drives the bus.
        [0x00 | 0xFF, ..] => None,
        [_, _, capacity @ 0x10..=0x1F] => Some(capacity.into()),
        // Winbond and Micron skip from 0x19 (32 MiB) to 0x20 (64 MiB).
        [_, _, capacity @ 0x20..=0x25] => Some(u32::from(capacity) - 6),
        // Macronix's 1.8 V chips.
        [0xC2, _, capacity @ 0x32..=0x3C] => Some(u32::from(capacity) - 0x20),
        _ => None,
    }
}

/// An SPI NOR chip. `write` and `erase` return when the chip has finished, but do not read the result back.
#[derive(Debug)]
pub struct W25q<Spi> {
    spi: Spi,
    size_log2: u32,
}

impl<Spi: SpiDevice> W25q<Spi> {
    /// Identifies the chip, and waits until it accepts writes. After a reset of the processor alone it may still be
    /// programming or erasing.
    ///
    /// # Errors
    ///
    /// Returns `Busy` if the chip stays busy for 4 s; pass `&mut spi` to be able to retry. Returns `UnknownChip` if the
    /// JEDEC ID is unsupported, `WriteProtected` if the write-enable latch cannot be set, and `Bus` if a transfer fails.
    pub fn new(spi: Spi) -> Result<Self, StoreError> {
        let mut chip = Self { spi, size_log2: 0 };
        match chip.wait_until_idle(ERASE_TIMEOUT) {
            // Without a chip, a bus with a pull-up reads as 0xFF. The ID check reports that case.
            Err(StoreError::Busy) if chip.read_status()? == 0xFF => {}
            result => _ = result?,
        }
        let mut jedec_id = [0; 3];
        chip.read_register(nor::READ_JEDEC_ID, &mut jedec_id)?;
        chip.size_log2 = decode_size_log2(jedec_id).ok_or(StoreError::UnknownChip(jedec_id))?;

        let mut attempts = (0..MAX_WRITE_ENABLE_ATTEMPTS).map(|_| chip.enable_write());
        let is_inhibited = |result: &Result<_, _>| *result == Err(StoreError::WriteProtected);
        attempts.find(|result| !is_inhibited(result)).unwrap_or(Err(StoreError::WriteProtected))?;
        chip.send_opcode(nor::WRITE_DISABLE)?;
        Ok(chip)
    }

    fn send_opcode(&mut self, opcode: u8) -> Result<(), StoreError> {
        self.spi.write(&[opcode]).or(Err(StoreError::Bus))
    }

    fn read_register(&mut self, opcode: u8, bytes: &mut [u8]) -> Result<(), StoreError> {
        self.spi.transaction(&mut [Operation::Write(&[opcode]), Operation::Read(bytes)]).or(Err(StoreError::Bus))
    }

    fn read_status(&mut self) -> Result<u8, StoreError> {
        let mut status = [0];
        self.read_register(nor::READ_STATUS, &mut status)?;
        Ok(status[0])
    }

    /// Returns the first status without BUSY. The chip repeats its status for as long as it is selected.
    fn wait_until_idle(&mut self, timeout: Timeout) -> Result<u8, StoreError> {
        let statuses = &mut [0; PAGE_LEN][..timeout.reads_per_poll];
        for _ in 0..timeout.poll_count {
            self.read_register(nor::READ_STATUS, statuses)?;
            if let Some(&status) = statuses.last().filter(|&status| status & nor::BUSY == 0) {
                return Ok(status);
            }
        }
        Err(StoreError::Busy)
    }

    fn enable_write(&mut self) -> Result<(), StoreError> {
        self.send_opcode(nor::WRITE_ENABLE)?;
        match self.read_status()? {
            status if status & nor::BUSY != 0 => Err(StoreError::Busy),
            status if status & nor::WEL == 0 => Err(StoreError::WriteProtected),
            _ => Ok(()),
        }
    }

    /// Sends the opcode that suits the chip's size, for a 3-byte or a 4-byte address, then `address`, and then `data`.
    fn send_command(&mut self, opcodes: [u8; 2], address: u32, data: Option<Operation<u8>>) -> Result<(), StoreError> {
        let [a3, a2, a1, a0] = address.to_be_bytes();
        let command: &[u8] = if self.size_log2 > nor::MAX_3_BYTE_SIZE_LOG2 {
            &[opcodes[1], a3, a2, a1, a0]
        } else {
            &[opcodes[0], a2, a1, a0]
        };
        let result = match data {
            Some(data) => self.spi.transaction(&mut [Operation::Write(command), data]),
            None => self.spi.write(command),
        };
        result.or(Err(StoreError::Bus))
    }

    /// Waits for a program or erase command. One that has been executed clears the write-enable latch.
    fn finish_command(&mut self, timeout: Timeout) -> Result<(), StoreError> {
        if self.wait_until_idle(timeout)? & nor::WEL == 0 {
            return Ok(());
        }
        self.send_opcode(nor::WRITE_DISABLE)?;
        Err(StoreError::WriteProtected)
    }
}

impl<Spi> ErrorType for W25q<Spi> {
    type Error = StoreError;
}

impl<Spi: SpiDevice> ReadNorFlash for W25q<Spi> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StoreError> {
        check_read(self, offset, bytes.len()).map_err(StoreError::Flash)?;
        // The chip is still busy only after a timeout. It would then read as erased.
        if self.read_status()? & nor::BUSY != 0 {
            return Err(StoreError::Busy);
        }
        self.send_command([nor::READ_3_BYTE, nor::READ_4_BYTE], offset, Some(Operation::Read(bytes)))
    }

    fn capacity(&self) -> usize {
        1 << self.size_log2
    }
}

impl<Spi: SpiDevice> NorFlash for W25q<Spi> {
    const WRITE_SIZE: usize = 1;
    const ERASE_SIZE: usize = nor::SECTOR_LEN as usize;

    fn erase(&mut self, mut from: u32, to: u32) -> Result<(), StoreError> {
        check_erase(self, from, to).map_err(StoreError::Flash)?;
        while from < to {
            // A block takes about a fifth of the time of its 16 sectors.
            let (opcodes, erased_len) = if from.is_multiple_of(nor::BLOCK_LEN) && to - from >= nor::BLOCK_LEN {
                ([nor::ERASE_BLOCK_3_BYTE, nor::ERASE_BLOCK_4_BYTE], nor::BLOCK_LEN)
            } else {
                ([nor::ERASE_SECTOR_3_BYTE, nor::ERASE_SECTOR_4_BYTE], nor::SECTOR_LEN)
            };
            self.enable_write()?;
            self.send_command(opcodes, from, None)?;
            self.finish_command(ERASE_TIMEOUT)?;
            from += erased_len;
        }
        Ok(())
    }

    fn write(&mut self, mut offset: u32, mut bytes: &[u8]) -> Result<(), StoreError> {
        check_write(self, offset, bytes.len()).map_err(StoreError::Flash)?;
        while !bytes.is_empty() {
            // A page program would wrap around at the end of its page.
            let (chunk, remaining) = bytes.split_at(bytes.len().min(PAGE_LEN - offset as usize % PAGE_LEN));
            self.enable_write()?;
            self.send_command([nor::PROGRAM_3_BYTE, nor::PROGRAM_4_BYTE], offset, Some(Operation::Write(chunk)))?;
            self.finish_command(PROGRAM_TIMEOUT)?;
            offset += chunk.len() as u32;
            bytes = remaining;
        }
        Ok(())
    }
}
