"""Marking a class: finding its files, working out each result again, and reporting them."""
