//! Implements the embedded-hal traits and [`PixelPort`] on the [`BoardState`]. Transfers advance the virtual clock.

use super::config::Fault;
use super::state::BoardState;
use super::timing::{I2C_BYTE_NS, SPI_BYTE_NS};
use crate::firmware::sensor::{self, register};
use crate::firmware::{PixelPort, nor};
use core::cell::RefCell;
use core::convert::Infallible;
use embedded_hal::{delay, digital, i2c, spi};

/// The bytes of a register access: the device address, the register address and the value.
const I2C_TRANSFER_BYTES: u64 = 5;

/// Serves as the I2C bus, the SPI bus and the delay timer.
#[derive(Clone, Copy)]
pub struct SimulatedBus<'board, 'host> {
    pub board: &'board RefCell<BoardState<'host>>,
}

impl delay::DelayNs for SimulatedBus<'_, '_> {
    fn delay_ns(&mut self, duration_ns: u32) {
        self.board.borrow_mut().now_ns += u64::from(duration_ns);
    }
}

impl i2c::ErrorType for SimulatedBus<'_, '_> {
    type Error = i2c::ErrorKind;
}

impl i2c::I2c for SimulatedBus<'_, '_> {
    fn transaction(&mut self, address: u8, operations: &mut [i2c::Operation]) -> Result<(), Self::Error> {
        use i2c::Operation::{Read, Write};
        let board = &mut *self.board.borrow_mut();
        board.now_ns += I2C_TRANSFER_BYTES * I2C_BYTE_NS;
        if !board.sensor.acknowledge_transfer() || address != sensor::I2C_ADDRESS {
            return Err(i2c::ErrorKind::NoAcknowledge(i2c::NoAcknowledgeSource::Address));
        }
        match operations {
            [Write(request), Read(response)]
                if **request == register::MODEL_ID.to_be_bytes() && response.len() == 2 =>
            {
                response.copy_from_slice(&sensor::MODEL_ID.to_be_bytes());
            }
            &mut [Write(&[register_high, register_low, value_high, value_low])] => {
                let register = u16::from_be_bytes([register_high, register_low]);
                let value = u16::from_be_bytes([value_high, value_low]);
                board.sensor.write_register(register, value, &board.config, board.now_ns);
            }
            _ => return Err(i2c::ErrorKind::NoAcknowledge(i2c::NoAcknowledgeSource::Data)),
        }
        Ok(())
    }
}

impl spi::ErrorType for SimulatedBus<'_, '_> {
    type Error = spi::ErrorKind;
}

impl spi::SpiDevice for SimulatedBus<'_, '_> {
    fn transaction(&mut self, operations: &mut [spi::Operation<u8>]) -> Result<(), Self::Error> {
        let board = &mut *self.board.borrow_mut();
        // The error stops a blocking driver, as the loss of the processor would.
        if !board.is_running {
            return Err(spi::ErrorKind::Other);
        }
        // One status read stands for all those that the driver makes while the chip is busy.
        if matches!(operations, [spi::Operation::Write([nor::READ_STATUS]), _]) {
            board.now_ns = board.now_ns.max(board.flash_chip.busy_end_ns());
        }
        let byte_counts = operations.iter().map(|operation| match operation {
            spi::Operation::Read(bytes) => bytes.len(),
            spi::Operation::Write(bytes) => bytes.len(),
            _ => 0,
        });
        board.now_ns += SPI_BYTE_NS * byte_counts.sum::<usize>() as u64;
        let started_page_write = if board.config.uses_link == 0 {
            board.flash_chip.run_transaction(operations, board.now_ns, board.active_fault, board.host)
        } else if let [spi::Operation::Write(page)] = operations {
            board.receive_link_page(page)
        } else {
            false
        };
        if started_page_write && matches!(board.active_fault, Fault::PowerLoss | Fault::Reset) {
            board.is_running = false;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Signal {
    FrameValid,
    LineValid,
    LinkReady,
}

pub struct SimulatedPin<'board, 'host> {
    pub board: &'board RefCell<BoardState<'host>>,
    pub signal: Signal,
}

impl digital::ErrorType for SimulatedPin<'_, '_> {
    type Error = Infallible;
}

impl digital::InputPin for SimulatedPin<'_, '_> {
    fn is_high(&mut self) -> Result<bool, Infallible> {
        let board = self.board.borrow();
        Ok(match self.signal {
            Signal::FrameValid => board.sensor.is_frame_valid(),
            Signal::LineValid => board.sensor.is_line_valid(),
            Signal::LinkReady => board.is_link_ready(),
        })
    }

    fn is_low(&mut self) -> Result<bool, Infallible> {
        self.is_high().map(|is_high| !is_high)
    }
}

/// A pixel port that fills its buffer all at once, at the end of the line.
pub struct SimulatedPort<'board, 'host, 'buffer> {
    pub board: &'board RefCell<BoardState<'host>>,
    pub buffer: Option<&'buffer mut [u8]>,
}

impl<'buffer> PixelPort<'buffer> for SimulatedPort<'_, '_, 'buffer> {
    fn start(&mut self, buffer: &'buffer mut [u8]) {
        self.buffer = Some(buffer);
    }

    fn stop(&mut self) -> Option<(&'buffer mut [u8], usize)> {
        let buffer = self.buffer.take()?;
        let board = &mut *self.board.borrow_mut();
        // The sensor may start another frame before the firmware has finished the last one.
        let frame_index = (board.sensor.started_frame_count - 1) % board.config.frame_count;
        let line_index = board.sensor.sent_line_count(board.lines_per_frame) - 1;
        board.host.read_line(frame_index, line_index, buffer);
        let loses_last_byte = board.active_fault == Fault::Overrun && line_index == board.lines_per_frame / 2;
        let received_len = buffer.len() - usize::from(loses_last_byte);
        Some((buffer, received_len))
    }
}
