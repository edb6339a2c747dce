"""Samples an unchanged program, and tells from the samples where the time of its cores went.

`recorder` runs beside the launch, and needs only the standard library. `profile` turns its files into a LaunchProfile.
"""
