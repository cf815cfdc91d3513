//! The objects of dynamic resource allocation, in `resource.k8s.io/v1`.

mod allocation;
mod capacity;
mod claim;
mod class;
mod criteria;
mod name;
mod request;
mod slice;
mod taint;

pub use self::allocation::Allocation;
pub(crate) use self::allocation::{AllocatedConfig, AllocatedDevice, Amount, ConfigSource};
pub(crate) use self::capacity::DeviceCapacity;
pub use self::claim::{Consumer, EXTENDED_ANNOTATION, FINALIZER, Preparation, ResourceClaim};
pub use self::class::DeviceClass;
pub(crate) use self::criteria::{Criteria, Match};
pub use self::name::Name;
pub(crate) use self::request::{ClaimSpec, DeviceRequest, ExactRequest, Relation};
pub(crate) use self::slice::Attribute;
pub use self::slice::{Device, Reach, ResourceSlice};
pub use self::taint::DeviceTaintRule;
pub(crate) use self::taint::DeviceToleration;

#[derive(Debug)]
pub enum DeviceObject {
    Class(DeviceClass),
    Slice(ResourceSlice),
    Claim(ResourceClaim),
    TaintRule(DeviceTaintRule),
}
