"""Operations on label and edge maps."""
