// Unoptimised, each dereference has a check that ends in a call which never returns.
enum Tree {
    Leaf(f64),
    Fork(Box<Tree>, char, Box<Tree>),
}

fn value(tree: &Tree) -> f64 {
    match tree {
        Tree::Leaf(number) => *number,
        Tree::Fork(left, sign, right) => {
            let (left, right) = (value(left), value(right));
            if *sign == '+' { left + right } else { left * right } // @choose
        }
    }
}

fn main() {
    let leaf = |number| Box::new(Tree::Leaf(number));
    let mut values = vec![];
    for sign in ['+', '*'] {
        values.push(value(&Tree::Fork(leaf(2.0), sign, leaf(3.0)))); // @push
    }
}
