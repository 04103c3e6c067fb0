//! Tests of what the compiler says about mdmp programs.
