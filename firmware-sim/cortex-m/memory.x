/* The memory that two of QEMU's boards have in common: mps2-an386 (Cortex-M4F) and mps3-an547 (Cortex-M55). */
MEMORY {
    FLASH : ORIGIN = 0x00000000, LENGTH = 512K
    RAM : ORIGIN = 0x21000000, LENGTH = 4M
}
