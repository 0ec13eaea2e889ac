//! What both engines share inside the guest's process.
