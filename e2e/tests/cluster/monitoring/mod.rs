//! What a team watches podpath by: the shadows, the alerts and the dashboard.

mod prometheus;
mod shadows;
