"""Operations on arrays and lists whose sizes come from the data."""
