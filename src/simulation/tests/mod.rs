mod assumptions;
mod exhaustive;
mod races;
mod random;
