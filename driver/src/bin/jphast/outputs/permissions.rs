//! Ensures that an output is not accessible to anyone who cannot access its input. The umask applies as well.
#![cfg_attr(not(unix), allow(unused, reason = "only Unix has permission bits"))]

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const OWNER_BITS: u32 = 0o700;

/// The maximum permissions that a new file or directory may grant to users other than its owner.
#[derive(Clone, Copy)]
pub struct Access {
    mode: u32,
    /// The group that the group bits of `mode` apply to, if they apply to exactly one.
    group_id: Option<u32>,
}

impl Access {
    pub const UNRESTRICTED: Self = Self { mode: 0o777, group_id: None };
    pub const PRIVATE: Self = Self { mode: OWNER_BITS, group_id: None };

    /// Returns the permissions of the file or directory at `path`, which has `metadata`.
    pub fn new(path: &Path, metadata: &Metadata) -> Self {
        #[cfg(unix)]
        return Self { mode: metadata.mode() & 0o777 | OWNER_BITS, group_id: (!has_acl(path)).then(|| metadata.gid()) };
        #[cfg(not(unix))]
        Self::UNRESTRICTED
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { mode: self.mode & other.mode, group_id: self.group_id.filter(|_| self.group_id == other.group_id) }
    }

    pub fn file_options(self) -> OpenOptions {
        let mut options = File::options();
        options.write(true);
        #[cfg(unix)]
        options.mode(self.mode & 0o666);
        options
    }

    pub fn directory_builder(self) -> DirBuilder {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(self.mode);
        builder
    }

    /// If the new `file` belongs to another group, leaves it only the bits that both the group and others have.
    pub fn restrict_group(self, file: &File) {
        #[cfg(unix)]
        if let Ok(metadata) = file.metadata()
            && self.group_id != Some(metadata.gid())
        {
            let common_bits = self.mode & (self.mode >> 3) & 0o7;
            let excess_bits = metadata.mode() & 0o077 & !(common_bits << 3 | common_bits);
            if excess_bits != 0 {
                // This fails only on file systems such as FAT, where the mount decides the permissions.
                _ = file.set_permissions(PermissionsExt::from_mode(metadata.mode() & !excess_bits));
            }
        }
    }
}

/// With an ACL, the group bits are the mask for its entries, and not the permissions of the owning group.
fn has_acl(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}
