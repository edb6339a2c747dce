"""Finds data races in C, C++ and Fortran, by building a program with ThreadSanitizer and running it under Archer."""
