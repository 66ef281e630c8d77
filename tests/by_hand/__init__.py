"""Checks that need a program that conda-forge lacks, or more time than the suite has."""
