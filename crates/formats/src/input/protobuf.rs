//! Declares protobuf messages.

/// Each field is `name: type = (prost's attributes)`.
macro_rules! messages {
    ($($message:ident { $($field:ident: $type:ty = $attributes:tt,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub(crate) struct $message {
            $(#[prost $attributes] pub $field: $type,)*
        }
    )*};
}

pub(crate) use messages;
