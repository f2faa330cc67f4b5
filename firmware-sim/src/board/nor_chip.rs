//! A simulated SPI NOR chip that behaves like Winbond's W25Q series, including the commands that it silently ignores.

use super::config::Fault;
use super::host_io::HostIo;
use super::timing::{BLOCK_ERASE_NS, PAGE_PROGRAM_NS, SECTOR_ERASE_NS, WRITE_INHIBIT_NS};
use crate::firmware::{PAGE_LEN, nor};
use embedded_hal::spi::Operation;

/// The first two bytes of the JEDEC ID: Winbond, W25Q series.
const MANUFACTURER_ID: u8 = 0xEF;
const MEMORY_TYPE: u8 = 0x40;
/// An opcode and a 4-byte address.
const MAX_COMMAND_LEN: usize = 5;
/// The status bits BP0 to BP2, which together protect the whole array.
const BLOCK_PROTECT: u8 = 0b1_1100;
/// The bytes of a page that are written before power fails.
pub(super) const TORN_PAGE_LEN: usize = 11;

/// The chip's volatile state. Its memory array is the store of a [`HostIo`].
#[derive(Debug)]
pub struct NorChip {
    size_log2: u32,
    write_inhibit_end_ns: u64,
    busy_end_ns: u64,
    is_write_enabled: bool,
}

impl NorChip {
    /// Creates a chip of `1 << size_log2` bytes, from 64 KiB to 2 GiB, that is powered on at `now_ns`.
    pub fn new(size_log2: u32, now_ns: u64) -> Self {
        Self { size_log2, write_inhibit_end_ns: now_ns + WRITE_INHIBIT_NS, busy_end_ns: 0, is_write_enabled: false }
    }

    /// Returns the time at which the last program or erase operation ends.
    pub fn busy_end_ns(&self) -> u64 {
        self.busy_end_ns
    }

    /// Runs one transaction, whose chip select rises at `now_ns`. Returns whether it starts to program or erase.
    ///
    /// # Panics
    /// If the transaction is full-duplex, or sends more than a command and a page.
    pub fn run_transaction(
        &mut self,
        operations: &mut [Operation<u8>],
        now_ns: u64,
        fault: Fault,
        host: &mut dyn HostIo,
    ) -> bool {
        let is_busy = now_ns < self.busy_end_ns || fault == Fault::Stall;
        let mut received = heapless::Vec::<u8, { MAX_COMMAND_LEN + PAGE_LEN }>::new();
        for operation in operations {
            match operation {
                Operation::Write(bytes) => {
                    assert!(received.extend_from_slice(bytes).is_ok(), "the command is too long")
                }
                Operation::Read(response) if received == [nor::READ_STATUS] => {
                    response.fill(self.status(is_busy, fault))
                }
                Operation::Read(response) => {
                    // The pull-up sets every bit that the chip does not drive.
                    response.fill(0xFF);
                    if !is_busy {
                        self.respond_to_read(&received, response, host);
                    }
                }
                Operation::DelayNs(_) => {}
                Operation::Transfer(..) | Operation::TransferInPlace(_) => panic!("a NOR command is half-duplex"),
            }
        }
        !is_busy && self.execute_command(&received, now_ns, fault, host)
    }

    fn status(&self, is_busy: bool, fault: Fault) -> u8 {
        let protection = if fault == Fault::WriteProtect { BLOCK_PROTECT } else { 0 };
        // The latch stays set until the program operation ends.
        protection | if is_busy { nor::BUSY | nor::WEL } else { u8::from(self.is_write_enabled) * nor::WEL }
    }

    fn respond_to_read(&self, command: &[u8], response: &mut [u8], host: &mut dyn HostIo) {
        if command == [nor::READ_JEDEC_ID] {
            // Winbond's capacity codes skip from 0x19 to 0x20.
            let capacity = if self.size_log2 <= 25 { self.size_log2 } else { self.size_log2 + 6 };
            let jedec_id = [MANUFACTURER_ID, MEMORY_TYPE, capacity as u8];
            response.iter_mut().zip(jedec_id).for_each(|(response_byte, id_byte)| *response_byte = id_byte);
        } else if let Some((address, [])) = self.parse_address(command, nor::READ_3_BYTE, nor::READ_4_BYTE) {
            host.read_store(address, response);
        }
    }

    /// Executes a command that takes effect when chip select rises. Returns whether it starts to program or erase.
    fn execute_command(&mut self, command: &[u8], now_ns: u64, fault: Fault, host: &mut dyn HostIo) -> bool {
        match command {
            [nor::WRITE_ENABLE] => self.is_write_enabled = now_ns >= self.write_inhibit_end_ns,
            [nor::WRITE_DISABLE] => self.is_write_enabled = false,
            _ => {}
        }
        if !self.is_write_enabled || fault == Fault::WriteProtect {
            return false;
        }
        let parse = |opcode_3_byte, opcode_4_byte| self.parse_address(command, opcode_3_byte, opcode_4_byte);
        let duration_ns = if let Some((address, data @ [_, ..])) = parse(nor::PROGRAM_3_BYTE, nor::PROGRAM_4_BYTE) {
            program_page(address, data, fault, host);
            PAGE_PROGRAM_NS
        } else if let Some((address, [])) = parse(nor::ERASE_SECTOR_3_BYTE, nor::ERASE_SECTOR_4_BYTE) {
            erase_unit(address, nor::SECTOR_LEN, fault, host);
            SECTOR_ERASE_NS
        } else if let Some((address, [])) = parse(nor::ERASE_BLOCK_3_BYTE, nor::ERASE_BLOCK_4_BYTE) {
            erase_unit(address, nor::BLOCK_LEN, fault, host);
            BLOCK_ERASE_NS
        } else {
            return false;
        };
        self.is_write_enabled = false;
        self.busy_end_ns = now_ns + duration_ns;
        true
    }

    /// Returns the address in `command` and the bytes after it, if it has either opcode and the chip supports that.
    fn parse_address<'c>(&self, command: &'c [u8], opcode_3_byte: u8, opcode_4_byte: u8) -> Option<(u32, &'c [u8])> {
        let address_len = match *command.first()? {
            opcode if opcode == opcode_3_byte => 3,
            opcode if opcode == opcode_4_byte && self.size_log2 > nor::MAX_3_BYTE_SIZE_LOG2 => 4,
            _ => return None,
        };
        let (address, data) = command[1..].split_at_checked(address_len)?;
        let address = address.iter().fold(0, |address, &byte| address << 8 | u32::from(byte));
        // The chip ignores the address bits beyond its size.
        Some((address % (1 << self.size_log2), data))
    }
}

/// Erases the `unit_len` bytes that contain `address`. If power fails, it erases only the first half of them.
fn erase_unit(address: u32, unit_len: u32, fault: Fault, host: &mut dyn HostIo) {
    let start = address / unit_len * unit_len;
    let erased_len = if fault == Fault::PowerLoss { unit_len / 2 } else { unit_len };
    (start..start + erased_len).step_by(PAGE_LEN).for_each(|offset| host.write_store(offset, &[0xFF; PAGE_LEN]));
}

/// Programming only clears bits, and wraps around within the page.
fn program_page(address: u32, data: &[u8], fault: Fault, host: &mut dyn HostIo) {
    let start = address as usize % PAGE_LEN;
    let page_address = address - start as u32;
    let mut page = [0; PAGE_LEN];
    host.read_store(page_address, &mut page);
    let programmed_len = if fault == Fault::PowerLoss { TORN_PAGE_LEN } else { data.len() };
    let stuck_bits = u8::from(fault == Fault::WornCells);
    for (offset, byte) in data.iter().enumerate().take(programmed_len) {
        page[(start + offset) % PAGE_LEN] &= byte | stuck_bits;
    }
    host.write_store(page_address, &page);
}
