//! `bookend upgrade`, on charts that have never heard of bookend and on one that has a plan.

mod crds;
mod deletions;
mod fixture;
mod own_plan;
mod release;
mod rendering;
mod writes;
